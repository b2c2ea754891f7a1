"""Hugging Face's Trainer on a tiny GPT-2, with accumulation. It prints its loss."""

import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

torch.manual_seed(0)
model = GPT2LMHeadModel(GPT2Config(vocab_size=64, n_positions=16, n_embd=32, n_layer=2, n_head=2))
data = [{"input_ids": row, "labels": row} for row in torch.randint(64, (64, 16))]
arguments = TrainingArguments(
    "trained",
    per_device_train_batch_size=2,
    gradient_accumulation_steps=2,
    max_steps=4,
    save_steps=2,
    report_to="none",
    disable_tqdm=True,
    bf16="--bf16" in sys.argv,
    use_cpu="--cpu" in sys.argv,
)
print("loss", Trainer(model, arguments, train_dataset=data).train().training_loss)
