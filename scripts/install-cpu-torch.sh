#!/bin/sh
# Installs torch into VENV, as the CPU build where one can be had: the default is 3 GB of CUDA.
set -eu

python=${1:?usage: $0 VENV}/bin/python
VERSION=2.13.0

"$python" -c 'import torch' 2>/dev/null && exit 0
# In turn: wherever pip already looks; PyTorch's own index, which uv knows; any build.
"$python" -m pip install "torch==$VERSION+cpu" 2>/dev/null && exit 0
"$python" -m pip install uv \
    && "$python" -m uv pip install --python "$python" --torch-backend cpu "torch==$VERSION" \
    && exit 0
"$python" -m pip install "torch==$VERSION"
