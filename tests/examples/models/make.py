"""Writes the tiny models beside this file with transformers, and their gradients in float64."""

from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file

# kText of lm_support.h.
TEXT = [[1, 2, 3, 4, 5, 6, 7, 8, 9], [0, 10], [5, 6, 7, 8], [2, 3, 4, 5, 6, 7], [8, 9, 0]]
SIZES = {
    "vocab_size": 11,
    "max_position_embeddings": 8,
    "hidden_size": 8,
    "intermediate_size": 12,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
}
# Of a head's three pairs, one is left alone, one is blended and one is slowed.
LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 64.0,
    "factor": 4.0,
    "low_freq_factor": 0.125,
    "high_freq_factor": 0.5,
    "original_max_position_embeddings": 6,
}
LINEAR = {"rope_type": "linear", "rope_theta": 50.0, "factor": 2.0}
CONFIGS = {
    "gpt2": transformers.GPT2Config(vocab_size=11, n_positions=8, n_embd=8, n_head=2, n_layer=2),
    "llama": transformers.LlamaConfig(
        **SIZES | {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 4},
        tie_word_embeddings=True,
        pad_token_id=2,
        rms_norm_eps=0.01,
    ),
    "llama3": transformers.LlamaConfig(
        **SIZES, head_dim=6, rope_parameters=LLAMA3, attention_bias=True, mlp_bias=True
    ),
    "mistral": transformers.MistralConfig(**SIZES, sliding_window=None, rope_parameters=LINEAR),
    "qwen2": transformers.Qwen2Config(**SIZES),
}

for name, config in CONFIGS.items():
    folder = Path(__file__).with_name(name)
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for parameter in model.parameters():
        parameter.detach().add_(torch.randn_like(parameter), alpha=0.3)  # so that attention matters
        parameter.data = parameter.data.bfloat16()
    model.save_pretrained(folder, max_shard_size="2KB" if name == "llama3" else "1GB")
    (folder / "generation_config.json").unlink()

    model.double()
    loss = sum(
        torch.nn.functional.cross_entropy(model(ids[None, :-1]).logits[0], ids[1:], reduction="sum")
        for ids in map(torch.tensor, TEXT)
    ) / sum(len(ids) - 1 for ids in TEXT)
    loss.backward()
    expected = {key: parameter.grad.float() for key, parameter in model.named_parameters()}
    expected["loss"] = loss.detach()
    ids = [1, 2]
    while len(ids) < 8:
        ids.append(model(torch.tensor([ids])).logits[0, -1].argmax().item())
    expected["sample"] = torch.tensor(ids)
    save_file(expected, folder / "expected.safetensors")
