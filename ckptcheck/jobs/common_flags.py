"""The flags and config keys with which training programs name what they restore, read and save.

Names are spelled without leading dashes and with `_` for `-`. A name matches a config key or an override
that ends in it, so `restore_file` also stands for `checkpoint.restore_file`.
"""

from __future__ import annotations

from ckptcheck.jobs.trainer import WEIGHTS, Flag, Trainer, each


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


KEYWORDS = frozenset(
    {"resume", "scratch", "auto", "last", "latest", "best", "hpc", "must", "allow", "never", "random"}
    | {"true", "false", "yes", "no", "none", "null", "nil"}
)
RESUMES_NEWEST = frozenset({"resume", "auto", "last", "latest", "must", "allow"})
STARTS_AFRESH = frozenset({"scratch", "random", "never", "nil"})
# The sign of a folder of encoded data.
DATA_FOLDER_NAMES = r"dict(\..+)?\.txt"
# Training programs of which only the name is known.
OTHER_PROGRAMS = r"swift|onmt_\w+"
CONFIG_FLAGS = ("config", "cfg", "config_file", "cfg_file", "cfg_path", "config_path", "conf", "c", "yaml")

# Flags of any program that name a file or folder that it writes.
OUTPUTS = (
    *("save_dir", "output_dir", "out_dir", "outdir", "save_path", "output_path", "out_path", "work_dir"),
    *(
        "default_root_dir",
        "exp_dir",
        "run_dir",
        "output_folder",
        "save_folder",
        "export_dir",
        "destdir",
        "dest",
        "local_dir",
    ),
    *("results_path", "save_to", "save_model", "output_file", "output", "out", "save", "o"),
)
# Programs that put files somewhere without being told where: any file, or data alone.
PRODUCERS = r"download|fetch|convert|export|average|merge|^(make|dvc|gdown|hf|huggingface-cli)$"
DATA_PRODUCERS = r"prepare|prepro|extract|tokeni[sz]e|binari[sz]e|build|split"
# In `python -c CODE`.
WRITING_CODE = r"save|download|write|copy"

COMMON_FLAGS = {
    **each(
        "resume resume_from resume_path resume_ckpt resume_checkpoint resume_file", Flag("resume", "either")
    ),
    **each("resume_from_checkpoint resume_from_ckpt continue_from train_from", Flag("resume", "either")),
    **each(
        "restore restore_from restore_path restore_file restore_ckpt start_from", Flag("resume", "either")
    ),
    **each(
        "init_from init_checkpoint init_ckpt init_weights init_model warm_start", Flag("weights", "either")
    ),
    **each(
        "load load_from load_path load_checkpoint load_ckpt load_model load_weights",
        Flag("weights", "either"),
    ),
    "continue_path": Flag("resume", "either", holds=WEIGHTS),
    "resume_state": Flag("file"),
    **each("finetune finetune_from weights weights_path initial_checkpoint", Flag("weights", "either")),
    **each(
        "pretrained pretrained_path pretrained_weights pretrained_ckpt", Flag("weights", "either", hub=True)
    ),
    **each(
        "pretrained_model pretrained_model_path pretrained_checkpoint", Flag("weights", "either", hub=True)
    ),
    **each("pretrained_model_name_or_path model_name_or_path base_model", Flag("weights", hub=True)),
    **each(
        "checkpoint ckpt checkpoint_path ckpt_path checkpoint_file", Flag("weights", "either", or_saves=True)
    ),
    **each("model_path model_file", Flag("weights", "either", hub=True, or_saves=True)),
    **each("vocab vocab_file vocab_path dict_path src_vocab tgt_vocab srcdict tgtdict", Flag("vocab", "may")),
    **each("tokenizer tokenizer_name tokenizer_path tokenizer_name_or_path", Flag("vocab", "may", hub=True)),
    **each(
        "data data_dir data_path train_data train_file valid_file val_file",
        Flag("data", "may", hub=True, joined_by=","),
    ),
}
# Words in the name of any other flag, for a value whose content cannot tell.
LOADING_WORDS = _words("pretrain pretrained init load resume restore teacher from input")
OUTPUT_WORDS = _words(
    "save saving out output outputs outdir outf outfile outpath savedir savepath dest dst export dump cache o"
)
# Where a run saves, if it names no other place and restores nothing.
CHECKPOINT_FOLDER = r"(checkpoint|ckpt)s?_(dir|folder)"
# These name an output too, unless the value is a model or a vocabulary.
RUN_WORDS = _words(
    """saved log logs logdir logging logger tensorboard tb wandb tmp temp result results report prepared work
    workdir exp experiment profile profiler callbacks"""
)
DATA_WORDS = _words(
    "data dataset datasets dataroot datadir datapath corpus ann annotation annotations manifest"
)
VOCABULARY_WORDS = _words("vocab vocabulary dict dictionary")
READ_WORDS = (
    LOADING_WORDS | DATA_WORDS | VOCABULARY_WORDS | _words("tokenizer config cfg deepspeed policy ref")
)
INPUT_WORDS = READ_WORDS | _words("train valid val validation dev weights weight model base")
PATH_WORDS = _words("path paths dir file files folder root dataroot datadir datapath")
# In a flag, or in the name of a variable that is not set.
FILE_HINTS = PATH_WORDS | VOCABULARY_WORDS | _words("ckpt checkpoint weights pretrain pretrained data model")
# A model that the run uses beside the one that its flags describe.
OTHER_MODELS = _words(
    """teacher ref reference reward critic vae encoder decoder backbone projector tower vocoder lora adapter
    embedding embeddings emb clip lm"""
)
# What a name on the Hub may stand for.
HUB_WORDS = (
    DATA_WORDS
    | VOCABULARY_WORDS
    | OTHER_MODELS
    | _words("model llm base weights weight checkpoint ckpt pretrain pretrained policy tokenizer processor")
)
# Keys that leave it to their table to say what they name, as `model.name` and `data.train` do.
PLAIN_KEY_WORDS = INPUT_WORDS | PATH_WORDS | _words("name names id repo source test eval")
# `val/acc` is how loggers name a metric.
METRIC_WORDS = _words("monitor metric metrics")
DATA_SET_NAMES = ("dataset", "dataset_name", "datasets")
# Keys whose values are never read as files.
NO_INPUTS = (
    "hydra.",
    "wandb",
    "hub_",
    "run_name",
    "mlflow",
    "swanlab",
    "comet",
    "dist_url",
    "chat_template_jinja",
)
# Its value is an import path.
NAMES_A_CLASS = "class_path"
HYDRA_FLAGS = ("--config-dir", "-cd", "--config-path", "-cp", "--config-name", "-cn")
BARE_ARGUMENT = "an argument"
TRAINERS = r"train|tune"
# Programs that only read a checkpoint, so `--checkpoint` cannot be where they save.
READERS = r"eval|test|infer|predict|generate|sample|decode|translate|export|demo|serve"
# With one of these, `--resume` only names the weights.
EVALUATES = ("eval", "evaluate", "eval_only", "test_only")
# Flags that decide an adapter's form, and their names in its config.
ADAPTER_FLAGS = {
    "lora_r": "r",
    "lora_rank": "r",
    "lora_alpha": "lora_alpha",
    **{f"{prefix}{name}": name for prefix in ("", "peft_") for name in ("use_dora", "use_rslora")},
}


STEP_FOLDER = r"checkpoint-(\d+)"


RESTORE_NAMES = {
    *(name for name, flag in COMMON_FLAGS.items() if flag.role in ("weights", "resume")),
}
ANY_PROGRAM = Trainer("the script", saves=OUTPUTS, is_own_loop=True)

# The models from before the Hub had owners. Any other name there has a slash.
HUB_NAMES_WITHOUT_OWNER = (
    r"(distil)?gpt2(-medium|-large|-xl)?|openai-gpt|ctrl|transfo-xl-wt103|t5-(small|base|large|3b|11b)"
    r"|(al|camem|distil)?bert-(base|x*large)(-.+)?|(distil|xlm-)?roberta-(base|large)(-.+)?"
    r"|xlnet-(base|large)-cased|xlm-[cm]lm-.+"
)
# First parts of `a/b` that name a folder far more often than an organisation.
FOLDER_WORDS = (
    r"(checkpoint|ckpt|output|out|run|save|saved_model|model|weight|result|experiment|exp|log|data)s?"
)

# Flags that a sweep varies, and that change nothing about what a checkpoint must hold.
INERT_FLAGS = (
    r"lr|learning_rate|seed|.*dropout|weight_decay|label_smoothing|warmup_.*|.*log.*dir|save_dir|wandb_.*"
)
