#!/usr/bin/env bash
# Installs what is missing, builds the language-model examples, and fine-tunes a model on a text:
#
#     scripts/finetune.sh TEXT [--model NAME-OR-FOLDER] [--lora] [flag...]
set -euo pipefail
# shellcheck source=scripts/example.sh
source "$(dirname "$0")/example.sh"

configure_example "$*"
venv=$root/build/finetune-python
requirements=$root/examples/lm/requirements.txt
if ! cmp --silent "$requirements" "$venv/requirements.txt"; then
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
  echo "Installing Hugging Face's downloader and tokenizers in $venv"
  python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$requirements"
  cp "$requirements" "$venv"
fi
cmake --build "$build" --target gpt2 llama
exec "$venv/bin/python" "$root/examples/lm/finetune.py" "$@" --build "$build"
