"""Downloads a small chat model, and writes its first layers to a file in llama.cpp's format.

Its publisher has it only as safetensors, and llama.cpp's own converter needs PyTorch.
It needs the packages gguf, huggingface-hub, ml-dtypes and safetensors.
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  # It teaches NumPy bfloat16.
import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
LAYERS = 2  # Of 30. It then talks nonsense, but quickly, and the test asks for no sense.


def add_shape(file: gguf.GGUFWriter, config: dict[str, int]) -> None:
    file.add_block_count(LAYERS)
    file.add_context_length(config["max_position_embeddings"])
    file.add_embedding_length(config["hidden_size"])
    file.add_feed_forward_length(config["intermediate_size"])
    file.add_head_count(config["num_attention_heads"])
    file.add_head_count_kv(config["num_key_value_heads"])
    file.add_layer_norm_rms_eps(config["rms_norm_eps"])
    file.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(file: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    ids, special = tokenizer["model"]["vocab"], {each["id"] for each in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    file.add_tokenizer_model("gpt2")
    file.add_tokenizer_pre("smollm")
    file.add_token_list(sorted(ids, key=ids.get))
    file.add_token_types([kinds.CONTROL if n in special else kinds.NORMAL for n in range(len(ids))])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(file)


def add_weights(file: gguf.GGUFWriter, folder: Path, config: dict[str, int]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, LAYERS)
    width = config["hidden_size"]
    half_head = width // config["num_attention_heads"] // 2
    for name, stored in load_file(folder / "model.safetensors").items():
        if not (new_name := names.get_name(name, try_suffixes=[".weight"])):
            continue  # Of a later layer.
        weights = stored.astype(np.float32)
        if "q_proj" in name or "k_proj" in name:
            # Transformers rotates a head's two halves together, and llama.cpp its neighbours.
            weights = weights.reshape(-1, 2, half_head, width).swapaxes(1, 2).reshape(-1, width)
        file.add_tensor(new_name, weights)


def main(target: str) -> None:
    wanted = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
    folder = Path(snapshot_download(MODEL, revision=REVISION, allow_patterns=wanted))
    config = json.loads((folder / "config.json").read_bytes())
    file = gguf.GGUFWriter(target, "llama")
    add_shape(file, config)
    add_tokenizer(file, folder)
    add_weights(file, folder, config)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


if __name__ == "__main__":
    main(sys.argv[1])
