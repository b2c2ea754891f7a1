"""The examples' training loop in PyTorch, with their flags and their lines, for benchmark.py."""

from __future__ import annotations

import argparse
import resource
import time
from pathlib import Path

import torch
import transformers

# PyTorch's own choice of chunks saves the most memory, and larger ones are faster.
CHUNKS = {
    "plain": None,
    "chunked": {},
    "chunked-256": {"batch_chunk_size": 256, "chunking_method": None, "acc_policy": "compact"},
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    for flag in ("--model", "--tokens"):
        add(flag, type=Path, required=True)
    for flag in ("--window", "--steps", "--threads"):
        add(flag, type=int, required=True)
    add("--lr", type=float, required=True)
    add("--lora", action="store_true")
    add("--lora-targets", help="separated by commas; by default peft's")
    add("--precision", choices=("float32", "autocast", "bfloat16"), default="float32")
    add("--mode", choices=("eager", "compiled"), default="eager")
    add("--loss", choices=CHUNKS, default="plain")
    return parser.parse_args()


def load_model(arguments: argparse.Namespace) -> torch.nn.Module:
    config = transformers.AutoConfig.from_pretrained(arguments.model)
    # Naming the class is what imports it.
    model_class = transformers.MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]
    if arguments.lora:
        import peft  # Its memory is charged only to the runs that need it.
    print(f"imports {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss} KiB")

    if config.model_type == "gpt2":
        # The published gelu_new is the same function, but composed of several operations.
        config.activation_function = "gelu_pytorch_tanh"
    # Under autocast, only the weights that are trained need to be in float32.
    is_half = arguments.precision == "bfloat16" or (
        arguments.precision == "autocast" and arguments.lora
    )
    dtype = torch.bfloat16 if is_half else torch.float32
    model = model_class.from_pretrained(
        arguments.model, config=config, attn_implementation="sdpa", dtype=dtype
    )
    if arguments.lora:
        targets = arguments.lora_targets and arguments.lora_targets.split(",")
        lora = peft.LoraConfig(
            r=8, lora_alpha=16, target_modules=targets, fan_in_fan_out=config.model_type == "gpt2"
        )
        # This changes the model in place.
        peft.get_peft_model(model, lora, autocast_adapter_dtype=arguments.precision != "bfloat16")
        for layer in model.modules():
            if isinstance(layer, peft.tuners.lora.LoraLayer):
                layer.cast_input_dtype_enabled = False  # Autocast would only convert it back.
    return model.eval()


def main() -> None:
    arguments = parse_arguments()
    torch.set_num_threads(arguments.threads)
    blas = "MKL" if torch.backends.mkl.is_available() else "no MKL"
    print(f"{torch.__version__} with {blas}, transformers {transformers.__version__}")
    model = load_model(arguments)
    chunks = CHUNKS[arguments.loss]
    options = None if chunks is None else torch.nn.LinearCrossEntropyOptions(**chunks)

    def mean_loss(ids: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=arguments.precision == "autocast"):
            hidden = model.base_model(ids[None, :-1], use_cache=False).last_hidden_state[0]
            if options is None:
                return torch.nn.functional.cross_entropy(model.lm_head(hidden), ids[1:])
            head = model.lm_head.weight
            if arguments.precision == "autocast":
                hidden, head = hidden.bfloat16(), head.bfloat16()
        return torch.nn.functional.linear_cross_entropy(hidden, head, ids[1:], options=options)

    loss_of = torch.compile(mean_loss) if arguments.mode == "compiled" else mean_loss
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, lr=arguments.lr, fused=True)
    lines = arguments.tokens.read_text().splitlines()
    rows = torch.tensor([[int(word) for word in line.split()] for line in lines])
    windows = rows.split(arguments.window)

    for step in range(arguments.steps):
        start = time.perf_counter()
        window = windows[step % len(windows)]
        optimizer.zero_grad()
        total = 0.0
        for ids in window:
            loss = loss_of(ids) / len(window)
            loss.backward()
            total += loss.item()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        optimizer.step()
        print(f"step {step + 1}  loss {total:.6f}  {time.perf_counter() - start:.3f} s")


if __name__ == "__main__":
    main()
