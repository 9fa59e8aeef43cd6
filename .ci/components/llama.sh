# A real llama-server and a tiny model for it. tests/llama.py starts them.
conda_install llama 'llama.cpp=9222=cpu*'
export LLAMA_SERVER=$TOOLS/llama/bin/llama-server LLAMA_MODEL=$TOOLS/smollm2.gguf

if [ ! -f "$LLAMA_MODEL" ]; then
  python3 -m venv "$TOOLS/gguf"
  "$TOOLS/gguf/bin/pip" install -q --disable-pip-version-check gguf huggingface_hub ml_dtypes safetensors
  "$TOOLS/gguf/bin/python" .ci/make_gguf.py "$LLAMA_MODEL.part"
  mv "$LLAMA_MODEL.part" "$LLAMA_MODEL"
fi
