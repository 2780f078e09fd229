"""Healthy files of each format, written by the real libraries: `python -m tests.fuzzing.samples FOLDER`."""

import argparse
import gzip
import json
import os
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

from tests.models import LanguageModel, save, words, write, write_dictionary
from tests.support import ROOT, invoke

MAKERS = []


def maker(make):
    """`make` fills the working folder, and yields a sample's file, command and options."""
    MAKERS.append(make)
    return make


def model():
    torch.manual_seed(0)
    return LanguageModel(vocab=9, dim=2, inner=3, depth=1)


def training_state():
    network = model()
    optimizer = torch.optim.Adam(network.parameters())
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=9)
    network.lm_head.bias.sum().backward()
    optimizer.step()
    return {
        "model": network.state_dict(),
        "optimizer": optimizer.state_dict(),
        "scheduler": scheduler.state_dict(),
        "args": argparse.Namespace(num_heads=2, lr=0.1),
        "vocab": {word: index for index, word in enumerate(words(9))},
    }


@maker
def torch_files():
    save("good.pt", model())
    save("zip.pt", training_state())
    save("legacy.pt", training_state(), _use_new_zipfile_serialization=False)
    torch.save(model(), "module.pt")
    save_file(model().state_dict(), "m.safetensors")
    for file in ("zip.pt", "legacy.pt", "m.safetensors"):
        yield file, f"inspect {file} --values", {"is_sized": True}
    yield "zip.pt", "diff zip.pt good.pt --resume --values", {"member": "zip/data.pkl", "is_sized": True}
    yield "module.pt", "inspect module.pt", {"member": "module/data.pkl", "is_sized": True}


@maker
def other_weights():
    import gguf
    import torch.distributed.checkpoint as dcp

    arrays = {name: tensor.numpy() for name, tensor in model().state_dict().items()}
    np.savez("m.npz", **arrays)
    torch.jit.save(torch.jit.script(torch.nn.Sequential(torch.nn.Linear(2, 3))), "script.pt")
    dcp.save({"model": model().state_dict(), "step": 3}, checkpoint_id="dcp", no_dist=True)
    writer = gguf.GGUFWriter("m.gguf", "llama")
    writer.add_token_list(words(9))
    writer.add_block_count(1)
    writer.add_tensor("token_embd.weight", np.ones((9, 8), "float32"))
    for part in (writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file):
        part()
    writer.close()
    for file in ("m.npz", "m.gguf", "script.pt"):
        yield file, f"inspect {file} --values", {"is_sized": True}
    yield "m.gguf", "vocab m.gguf", {}
    yield "m.npz", "inspect m.npz --values", {"member": "lm_head.bias.npy", "is_sized": True}
    yield "script.pt", "inspect script.pt", {"member": "script/data.pkl", "is_sized": True}
    for file in (".metadata", "__0_0.distcp"):
        yield f"dcp/{file}", "inspect dcp --values", {"is_sized": True}


@maker
def nemo_archive():
    import tarfile

    save("nemo/model_weights.ckpt", model().state_dict())
    write("nemo/model_config.yaml", "encoder: {d_model: 8}\n")
    with tarfile.open("m.nemo", "w", format=tarfile.USTAR_FORMAT) as archive:
        archive.add("nemo", ".")
    # A tar archive ends in padding, and one that is cut there still opens.
    yield "m.nemo", "inspect m.nemo --values", {}


@maker
def zero_shards():
    shutil.copytree(ROOT / "tests/formats/checkpoints/deepspeed_saves/stage3", "zero")
    for kind in ("model", "optim"):
        stem = f"zero_pp_rank_0_mp_rank_00_{kind}_states"
        yield f"zero/global_step1/{stem}.pt", "inspect zero --values", {"member": f"{stem}/data.pkl"}


@maker
def model_folders():
    import peft
    import transformers

    sizes = {"hidden_size": 2, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 2}
    config = transformers.BertConfig(
        vocab_size=14, max_position_embeddings=8, id2label={0: "a", 1: "b"}, **sizes
    )
    network = transformers.BertForSequenceClassification(config)
    network.save_pretrained("base", max_shard_size=300)
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words(9)]
    transformers.BertTokenizer({token: index for index, token in enumerate(tokens)}).save_pretrained("base")
    peft.get_peft_model(network, peft.LoraConfig(r=1)).save_pretrained("adapter")
    yield "base/model.safetensors.index.json", "inspect base", {}
    for file in ("config.json", "tokenizer.json", "tokenizer_config.json"):
        yield f"base/{file}", "vocab base --checkpoint base", {}
    yield "adapter/adapter_config.json", "diff adapter base", {}


@maker
def rewritten_files():
    save("m.pt", training_state())
    save("legacy.pt", training_state(), _use_new_zipfile_serialization=False)
    write("new.json", json.dumps({word: index for index, word in enumerate(words(12)[::-1])}))
    yield "m.pt", "fix m.pt new.json --resume -o out.pt --force", {"member": "m/data.pkl", "is_sized": True}
    yield "legacy.pt", "fix legacy.pt new.json -o out.safetensors --force", {"is_sized": True}


@maker
def fairseq_files():
    shutil.copytree(ROOT / "fixtures/old-bin", "old-bin")
    shutil.copy(ROOT / "fixtures/old.pt", "old.pt")
    for file, is_sized in (
        ("valid.de-en.de.idx", True),
        ("valid.de-en.de.bin", True),
        ("dict.de.txt", False),
    ):
        yield f"old-bin/{file}", "vocab old-bin", {"is_sized": is_sized}
    shutil.copytree(ROOT / "fixtures/data-bin", "data-bin")
    yield "data-bin/valid.de-en.en.idx", "reindex data-bin --to old-bin -o out --force", {"is_sized": True}
    yield "old-bin/preprocess.log", "vocab old-bin", {}


@maker
def vocabularies():
    ids = {word: index for index, word in enumerate(words(9))}
    save("m.pt", model())
    write("vocab.pkl", pickle.dumps((ids, dict(enumerate(ids))), 2))
    write("map.json", json.dumps({"ix_to_word": dict(enumerate(ids))}))
    write("tokens.txt", "\n".join(ids))
    for file in ("vocab.pkl", "map.json", "tokens.txt"):
        yield file, f"diff m.pt {file}", {}


@maker
def encoded_data():
    import h5py
    import pyarrow.feather
    import pyarrow.parquet

    ids = np.arange(24, dtype="int16").reshape(4, 6)
    lines = "".join(json.dumps({"ids": row}) + "\n" for row in ids.tolist())
    np.save("ids.npy", ids)
    np.savez_compressed("d.npz", ids=ids)
    write("d.jsonl", lines)
    write("d.jsonl.gz", gzip.compress(lines.encode(), mtime=0))
    torch.save({"ids": torch.from_numpy(ids)}, "d.pt")
    pyarrow.parquet.write_table(pyarrow.table({"ids": ids.tolist()}), "d.parquet")
    pyarrow.feather.write_feather(pyarrow.table({"ids": ids.tolist()}), "d.arrow", "uncompressed")
    with h5py.File("d.h5", "w") as file:
        file["ids"] = ids
    yield "ids.npy", "vocab ids.npy --field ids.npy=30", {"is_sized": True}
    for file in ("d.npz", "d.jsonl.gz", "d.pt", "d.parquet", "d.arrow", "d.h5", "d.jsonl"):
        yield file, f"vocab {file} --field ids=30", {"is_sized": file != "d.jsonl"}


@maker
def specs_and_configs():
    save("m.pt", training_state())
    save("new/m.pt", model())
    write_dictionary("new/dict.txt", words(5))
    invoke("spec", "new", "-o", "spec.yaml")
    invoke("spec", "m.pt", "-o", "spec.json")
    write(
        "config.yaml", "dim: 2\nmodel: &m\n  num_heads: ${dim}\nother: *m\noptim: {lr: 0.1}\nmax_steps: 90\n"
    )
    yield "spec.yaml", "diff new/m.pt spec.yaml", {}
    for file in ("spec.json", "config.yaml"):
        yield file, f"diff m.pt {file} --resume", {}


SCRIPT = """\
#!/bin/bash
#SBATCH --nodes=1
base=${1:-m}; files=("$base.pt" other)
train() { torchrun --nproc_per_node=$((1 + 1)) train.py --resume "$1" --save_dir "out/${2%.*}"; }
cd "$(dirname "$0")"
for seed in {1..2}; do
  case $seed in
    1) [[ -f ${files[0]} ]] && train "${files[0]}" $seed ;;
    *) if [ "$base" = m ]; then python train.py --init_checkpoint ${base/x/y}.pt \\
         --lr 1e-3 > log 2>&1; fi ;;
  esac
done
"""


@maker
def scripts_and_gates():
    save("m.pt", model())
    write("train.py", "")
    write("train.sh", SCRIPT)
    gate = (
        '[[diff]]\ncheckpoint = "m.pt"\ntarget = "m.pt"\nallow = ["a.*"]\n[[launch]]\nscript = "train.sh"\n'
    )
    write("ckptcheck.toml", gate)
    yield "train.sh", "launch train.sh", {}
    yield "ckptcheck.toml", "check", {}


def write_samples(folder):
    folder = Path(folder).resolve()
    listed = []
    for make in MAKERS:
        (folder / make.__name__).mkdir(parents=True)
        os.chdir(folder / make.__name__)
        for number, (file, command, options) in enumerate(list(make())):
            name = f"{make.__name__}-{number}-{Path(file).name}"
            shutil.copytree(".", folder / name)
            listed.append({"name": name, "file": file, "words": command.split(), **options})
    (folder / "samples.json").write_text(json.dumps(listed))
    return [entry["name"] for entry in listed]


if __name__ == "__main__":
    write_samples(sys.argv[1])
