"""Write SmolLM2-135M-Instruct as GGUF. llama.cpp's own converter would need PyTorch."""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 - it teaches NumPy the bfloat16 that the weights are in
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file


def fetch(name: str) -> Path:
    return Path(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", name))


config = json.loads(fetch("config.json").read_bytes())
tokenizer = json.loads(fetch("tokenizer.json").read_bytes())
writer = gguf.GGUFWriter(sys.argv[1], arch="llama")

for add, key in {
    writer.add_block_count: "num_hidden_layers",
    writer.add_context_length: "max_position_embeddings",
    writer.add_embedding_length: "hidden_size",
    writer.add_feed_forward_length: "intermediate_size",
    writer.add_head_count: "num_attention_heads",
    writer.add_head_count_kv: "num_key_value_heads",
    writer.add_layer_norm_rms_eps: "rms_norm_eps",
    writer.add_rope_freq_base: "rope_theta",
    writer.add_bos_token_id: "bos_token_id",
    writer.add_eos_token_id: "eos_token_id",
}.items():
    add(config[key])

tokens = {id: token for token, id in tokenizer["model"]["vocab"].items()}
control = {added["id"] for added in tokenizer["added_tokens"]}
kinds = gguf.TokenType
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smollm")
writer.add_add_bos_token(False)
writer.add_token_list([tokens[id] for id in sorted(tokens)])
writer.add_token_types([kinds.CONTROL if id in control else kinds.NORMAL for id in sorted(tokens)])
writer.add_token_merges(tokenizer["model"]["merges"])

head_size = config["hidden_size"] // config["num_attention_heads"]
names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
for name, weights in load_file(fetch("model.safetensors")).items():
    if name.endswith(("q_proj.weight", "k_proj.weight")):
        # llama.cpp rotates neighbouring pairs, where the original rotates each head's halves.
        halves = weights.reshape(-1, 2, head_size // 2, weights.shape[1])
        weights = halves.transpose(0, 2, 1, 3).reshape(weights.shape)
    precision = "float32" if weights.ndim == 1 else "float16"
    writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weights.astype(precision))

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
