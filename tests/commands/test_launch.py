"""What launch says about the paths of a script. test_launch_fit.py has what is in the files."""

import os
import subprocess
from pathlib import Path

import numpy
import pytest
from hypothesis import given, settings, strategies

from ckptcheck.config import files as configs
from tests.models import copy_fixtures
from tests.shell.files import launch, weights, write
from tests.support import ask, invoke

TRAIN = "python train.py"


def test_a_misnamed_restore_is_marked_at_its_line_with_the_name_that_was_meant():
    weights("ckpt/stage_1_best.pt")
    finding = launch(f"start=ckpt/stage1_best.pt\n{TRAIN} \\\n  --restore-file=$start --lr 1").only(
        "missing-file"
    )
    assert (finding["path"], finding["line"]) == ("train.sh", 3)
    assert finding["data"]["suggestion"] == os.path.join("ckpt", "stage_1_best.pt")
    assert "random weights" in finding["effect"]
    text = invoke("launch", "train.sh").stdout
    assert "    --restore-file=$start --lr 1\n    ^^^^^^^^^^^^^^^^^^^^^\n    from train.sh:1: start=" in text


def test_nothing_in_the_script_is_executed():
    weights("a.pt")
    launch(
        f"x=$(touch one); `touch two`; eval touch three; mkdir four; {TRAIN} --resume a.pt > five"
    ).assert_clean()
    assert sorted(os.listdir()) == ["a.pt", "train.sh"]


@pytest.mark.parametrize(
    "start",
    [
        "torchrun --standalone --nproc_per_node 2 train.py",
        "python3.10 -u -m torch.distributed.launch --use_env --nproc_per_node=2 train.py",
        "torchrun --nnodes=$N -m pkg.train",
        "accelerate launch --config_file gone.yaml --num_processes 2 train.py",
        "deepspeed --include localhost:0,1 train.py",
        "srun -p gpu --gres gpu:2 -u torchrun train.py",
        "srun bash -c 'python train.py \"$@\"' bash",
        "A=1 nohup env B=2 time python -m pkg.train",
        "conda run -n env python train.py",
        "mpirun -np 4 -x PATH $PYTHON train.py",
        "uv run --frozen train.py",
        "$(which python) train.py",
        "./train.py",
    ],
)
def test_launchers_are_seen_through(start):
    assert launch(f"{start} --resume gone/a.pt").only("missing-file")["line"] == 1


@pytest.mark.parametrize(
    "words",
    [
        "--init_from=gone/a.pt",
        "--resume-from gone/run",
        "fit --ckpt_path gone/a.ckpt",
        "ckpt_path=gone/a.ckpt trainer.max_epochs=3",
        "+model.init_checkpoint=gone/a.pt",
        "--checkpoint gone/a.pt --output_dir out",
        "--finetune-from-model a.pt",
        "--model_name_or_path ./gone",
    ],
)
def test_each_way_of_naming_a_restore_is_known(words):
    assert launch(f"{TRAIN} {words}").only("missing-file")["severity"] == "error"


@pytest.mark.parametrize(
    "words",
    [
        *(f"--init_from {keyword}" for keyword in ("resume", "scratch", "auto", "last", "gpt2")),
        *("--resume", "--resume ''", "--resume --lr 1", "fit --ckpt_path last", "ckpt_path=null"),
        "--model_name_or_path org/name",
        "--model_name_or_path bert-base-uncased",
        "--pretrained https://example.invalid/a.pt",
        "--checkpoint_path new/run",
        "--resume out/last.pt --output_dir out",
        "--restore-file out/checkpoint_last.pt --save-dir out",
        "--restore-file checkpoint_last.pt",
        "--resume runs/$(date)/a.pt",
    ],
)
def test_keywords_hub_names_and_first_runs_are_no_alarm(words):
    write("data/train.txt", "a line")
    launch(f"{TRAIN} --train_file data/train.txt {words}").assert_clean()


def test_an_unknown_path_is_skipped_until_its_argument_is_given():
    answer = launch(f"{TRAIN} --resume runs/$1/a.pt")
    assert answer.status == 2 and answer.skips("give the script's arguments")
    weights("runs/one/a.pt")
    ask("launch", "train.sh", "one").assert_clean()
    ask("launch", "train.sh", "--", "two").only("missing-file")


def test_a_script_with_nothing_to_check_does_not_pass():
    assert launch("echo hello").status == 2


def test_a_sweep_that_repeats_a_mistake_gives_one_finding():
    text = f"for a in 1 2 3; do for b in x y; do {TRAIN} --resume old/$a$b/a.pt --out new/$a$b; done; done"
    assert len(launch(text).only("missing-file")["evidence"]) == 5


@pytest.mark.parametrize(
    "before",
    [
        "fairseq-train --save-dir s1",
        f"{TRAIN} --output_dir s1",
        "mkdir s1; cp have.pt s1/checkpoint_best.pt",
        "mkdir s1; ln -s ../have.pt s1/checkpoint_best.pt",
        "mkdir tmp; mv have.pt tmp/checkpoint_best.pt; cp -r tmp s1",
        "wget -P s1 https://example.invalid/checkpoint_best.pt",
        "tar xf models.tgz",
        "python download_models.py",
        "python tool.py have.pt s1/checkpoint_best.pt",
        "bash stage1.sh s1",
    ],
)
def test_what_an_earlier_command_writes_is_not_missing(before):
    weights("have.pt")
    write("stage1.sh", 'fairseq-train --save-dir "$1"')
    launch(
        f"{before}\n{TRAIN} --restore-file s1/checkpoint_best.pt --save-dir s2 --data ./train.sh"
    ).assert_clean()


@pytest.mark.parametrize(
    "before",
    [
        "git rev-parse HEAD",
        "python -c 'import torch; print(torch.__version__)'",
        "python prepare_data.py",
        "mkdir -p s1",
        "cp train.sh $LOGS/",
        "python eval.py --checkpoint s1/checkpoint_best.pt",
    ],
)
def test_other_earlier_commands_excuse_nothing(before):
    launch(f"{before}\n{TRAIN} --restore-file s1/checkpoint_best.pt").only("missing-file")


@pytest.mark.parametrize(
    "named", ["stage1/checkpoint.best.pt", "stage_1/checkpoint_best.pt", "m/stage1_best.pt"]
)
def test_the_suggestion_may_be_what_an_earlier_command_saves(named):
    finding = launch(f"fairseq-train --save-dir stage1\nfairseq-train --restore-file {named}").only(
        "missing-file"
    )
    assert finding["data"]["suggestion"] == os.path.join("stage1", "checkpoint_best.pt")


def test_the_suggestion_may_lie_in_another_scripts_save_folder():
    weights("ckpt/base.pt", "stage1_ckpt/2_1e-3/checkpoint_best.pt", "stage1_ckpt/2_1e-3/checkpoint_last.pt")
    finding = launch(f"{TRAIN} --restore-file ckpt/caption_stage1_best.pt").only("missing-file")
    assert Path(finding["data"]["suggestion"]) == Path("stage1_ckpt/2_1e-3/checkpoint_best.pt")


def test_a_file_that_the_script_removes_or_copies_from_nothing_is_missing():
    weights("out/a.pt")
    assert "removes first" in launch(f"rm -rf out\n{TRAIN} --load out/a.pt").only("missing-file")["message"]
    assert "gone.pt" in launch(f"cp gone.pt b.pt\n{TRAIN} --load b.pt").only("missing-file")["message"]


def test_a_restore_behind_a_file_test_is_checked_only_when_the_file_is_there():
    text = f"if [ -f last.pt ]; then R='--resume last.pt'; fi\n{TRAIN} $R --data ./train.sh"
    launch(text).assert_clean()
    write("last.pt")
    ask("launch", "train.sh").only("broken-file")


def test_a_guard_that_would_stop_the_script_is_a_finding():
    finding = launch(f"[ -f a.pt ] || {{ echo no; exit 1; }}\n{TRAIN} --load a.pt").only("missing-file")
    assert "would stop at train.sh:1" in finding["effect"]


def test_a_branch_that_may_not_run_is_skipped():
    answer = launch(f"if python has_run.py; then {TRAIN} --resume a.pt; fi")
    assert not answer.alarms and answer.skips("only running could tell if train.sh:1")


def test_paths_are_taken_from_the_scripts_folder_only_where_that_finds_them():
    weights("ckpt/a.pt")
    write("scripts/task/run.sh", f"{TRAIN} --resume ../../ckpt/a.pt")
    answer = ask("launch", "scripts/task/run.sh")
    answer.assert_clean()
    assert answer["checked"][0] == f"paths as seen from {Path('scripts/task')}"
    ask("launch", "scripts/task/run.sh", "--cwd", ".").only("missing-file")


def test_sbatch_directives_give_the_folder_and_each_task():
    weights("work/tune/0.pt", "work/tune/2.pt")
    header = "#!/bin/bash\n#SBATCH --array=0-4:2%1\n#SBATCH -J tune\n#SBATCH --chdir work\n"
    finding = launch(f"{header}srun {TRAIN} --load $SLURM_JOB_NAME/$SLURM_ARRAY_TASK_ID.pt").only(
        "missing-file"
    )
    assert Path(finding["data"]["file"]) == Path("work/tune/4.pt")


def test_a_submitted_script_is_followed():
    write("job.sbatch", f"\n#SBATCH -t 5\n{TRAIN} --load $FROM/$1")
    finding = launch("id=$(sbatch --parsable -p gpu --export=ALL,FROM=old job.sbatch a.pt)").only(
        "missing-file"
    )
    assert (finding["path"], finding["line"]) == ("job.sbatch", 2)


def test_a_command_is_taken_after_two_dashes_or_as_one_line():
    for words in (["python", "train.py", "--resume", "a b.pt"], ["python train.py --resume 'a b.pt'"]):
        assert ask("launch", "--", *words).only("missing-file")["path"] == "a b.pt"


def test_a_hub_name_is_looked_up_in_the_cache_that_the_script_exports():
    text = f"export HF_HOME=cache HF_HUB_OFFLINE=1\n{TRAIN} --model_name_or_path org/name"
    assert "offline" in launch(text).only("missing-file")["effect"]
    write("cache/hub/models--org--name/refs/main", "abc")
    weights("cache/hub/models--org--name/snapshots/abc/model.safetensors")
    assert any("abc is intact" in what for what in ask("launch", "train.sh")["checked"])


def test_a_name_below_a_folder_that_exists_is_not_a_hub_name():
    weights("mine/base/model.safetensors")
    launch(f"{TRAIN} --model_name_or_path mine/bsae").only("missing-file")


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("model_name_or_path: org/name\ntemplate: x\nadapter_name_or_path: saves/a/lora\n", 3),
        ("base_model: org/name\ndatasets: [{path: a/b}]\nresume_from_checkpoint: out/checkpoint-5\n", 3),
        ("root: .\ncheckpointer:\n  checkpoint_dir: ${root}\n  checkpoint_files: [a.safetensors]\n", 4),
        ("trainer:\n  max_epochs: 3\nckpt_path: logs/a.ckpt\n", 3),
    ],
    ids=["llama-factory", "axolotl", "torchtune", "lightning"],
)
def test_a_config_is_read_directly_and_through_its_command(text, line):
    write("train.yaml", text)
    for answer in (ask("launch", "train.yaml"), launch(f"{TRAIN} --config train.yaml")):
        finding = answer.only("missing-file")
        assert (finding["path"], finding["line"]) == ("train.yaml", line)


def test_the_command_line_overrides_a_config_and_a_config_its_base():
    weights("a.pt")
    write("conf/base.yml", "init_from: gone.pt")
    write("conf/run.yml", "_BASE_: base.yml")
    assert Path(launch(f"{TRAIN} --cfg conf/run.yml").only("missing-file")["path"]) == Path("conf/base.yml")
    launch(f"{TRAIN} --cfg conf/run.yml --init_from a.pt").assert_clean()


def test_hydra_defaults_are_followed():
    write("conf/config.yaml", "defaults:\n  - model: small\n")
    write("conf/model/small.yaml", "init_from: ${oc.env:FROM}/a.pt")
    text = f"FROM=old {TRAIN} --config-path conf --config-name config"
    assert Path(launch(text).only("missing-file")["data"]["file"]) == Path("old/a.pt")


def test_a_config_may_have_its_extension_in_capitals():
    write("TRAIN.YAML", "resume: gone/a.pt")
    ask("launch", "TRAIN.YAML").only("missing-file")


def test_a_config_that_does_not_parse_is_named():
    write("train.yaml", "a: [")
    answer = ask("launch", "train.yaml")
    assert answer.status == 2 and "not valid YAML" in answer["reason"]


@pytest.mark.parametrize(("encoding", "ending"), [("utf-8-sig", "\n"), ("utf-16", "\n"), ("utf-8", "\r\n")])
def test_a_script_is_read_however_it_was_saved(encoding, ending):
    Path("train.sh").write_bytes(f"x=a.pt{ending}{TRAIN} \\{ending} --load $x{ending}".encode(encoding))
    answer = ask("launch", "train.sh")
    assert [(f["line"], f["data"]["file"]) for f in answer.alarms if f["rule"] == "missing-file"] == [
        (3, "a.pt")
    ]
    assert ("broken-file" in answer.rules) == (ending == "\r\n")


@pytest.mark.parametrize(
    "text",
    ["x=a.pt\nload $x #\n", "load a.pt\n", "load 'a.pt'\n", "load \\\n a.pt #\n", "load a.pt --seed 1 #\n"],
)
def test_windows_line_endings_are_an_error_where_bash_loses_the_file(text):
    weights("a.pt")
    Path("train.sh").write_bytes(text.replace("load", "trainer --load").replace("\n", "\r\n").encode())
    shell = 'trainer() { test -f "$2" && echo found; }; . ./train.sh'
    real = subprocess.run(["bash", "-c", shell], capture_output=True, check=False)
    severity = ask("launch", "train.sh").only("broken-file")["severity"]
    assert severity == ("warning" if b"found" in real.stdout else "error")


@pytest.mark.parametrize("dash", ["\u2013", "\u2014", "-\u2013", "\u2212\u2212"])
def test_a_pasted_dash_is_no_flag(dash):
    finding = launch(f"{TRAIN} {dash}seed 1 --title 'a {dash}b'").only("broken-file")
    assert (finding["severity"], finding["fixes"][0]["title"]) == ("error", "Write --seed")


@pytest.mark.parametrize(
    "text",
    [
        "for a in {1..99999999}; do for b in {1..999}; do for c in {1..999}; do :; done; done; done",
        "f() { f; f; }; f",
        "source train.sh",
        "python train.py --load a.pt; bash train.sh; bash train.sh",
        "i=0; while true; do i=$((i+1)); done",
        "echo " + "$(" * 400 + "a" + ")" * 400,
        "x=a; " + "x=$x$x; " * 60 + "python train.py --load $x.pt",
    ],
    ids=["loops", "recursion", "sourcing", "starting", "endless", "nesting", "doubling"],
)
def test_a_script_without_end_is_cut_off_and_says_so(text):
    assert launch(text)["skipped"]


TOKENS = [
    *"$(){}[]\"'`;|&<>#=~*\\ \n",
    "x",
    "$x",
    "${x",
    ":-",
    "//",
    "if ",
    "then ",
    "fi",
    "for x in ",
    "do ",
    "done",
]
TOKENS += [
    "case ",
    " in ",
    "esac",
    "cd ",
    "cp ",
    "eval ",
    "[[ ",
    " -f ",
    "$((",
    "é",
    "\x00",
    "sbatch ",
    "bash -c ",
]
TOKENS += [
    "local ",
    "shift ",
    "set -- ",
    "printf ",
    "getopts ",
    TRAIN,
    " --load ",
    " --restore-file ",
    "a.pt",
    "<<",
]


@settings(max_examples=400)
@given(strategies.lists(strategies.sampled_from(TOKENS), max_size=25))
def test_any_text_gets_a_report(tokens):
    assert launch("".join(tokens)).status in (0, 1, 2)


@pytest.mark.parametrize(
    ("words", "held", "meant"),
    [
        ("--restore-file runs", "runs/checkpoint_best.pt", "runs/checkpoint_best.pt"),
        ("--output_dir out --resume_from_checkpoint runs", "runs/checkpoint-4/a.bin", "runs/checkpoint-4"),
        ("--model_name_or_path runs", "runs/checkpoint-4/a.bin", "runs/checkpoint-4"),
    ],
)
def test_the_folder_above_a_checkpoint_is_not_one(words, held, meant):
    weights(held)
    assert Path(launch(f"{TRAIN} {words}").only("missing-file")["data"]["suggestion"]) == Path(meant)


def test_a_keyword_passes_and_says_what_it_leaves_open():
    launch(f"{TRAIN} --init_from scratch").assert_clean()
    assert launch(f"{TRAIN} --init_from resume").skips("what --init_from resume restores")


def test_a_config_that_names_nothing_does_not_pass_for_existing():
    write("train.yaml", "lr: 1\n")
    assert ask("launch", "train.yaml").status == 2


def test_a_folder_that_is_absent_is_one_finding_with_all_below_it():
    write("tune.yaml", "tokenizer: {path: base/a/t.model}\ncheckpointer: {checkpoint_dir: base/}\n")
    assert "t.model" in ask("launch", "tune.yaml").only("missing-file")["evidence"][0]


def test_a_torchtune_resume_needs_its_recipe_state():
    weights("base/a.safetensors")
    files = "{checkpoint_dir: base, checkpoint_files: [a.safetensors], output_dir: out}"
    write("tune.yaml", f"checkpointer: {files}\nresume_from_checkpoint: true\n")
    assert "recipe_state.pt" in ask("launch", "tune.yaml").only("missing-file")["message"]
    weights("out/epoch_0/recipe_state.pt")
    ask("launch", "tune.yaml").assert_clean()


@pytest.mark.parametrize("gap", [" \\ \n", " \\ # why\n", " \\\n\n", " \\\n# --lr 2 \\\n", "\n"])
@pytest.mark.parametrize(("flag", "severity"), [("--resume=a.pt", "error"), ("--seed 1", "warning")])
def test_flags_that_are_cut_off_from_their_command_are_reported(gap, flag, severity):
    answer = launch(f"for n in 1 2; do {TRAIN} --init_from scratch{gap}  {flag} \\\n  --fp16 > log\ndone")
    finding = answer.only("broken-file")
    assert (finding["severity"], finding["line"]) == (severity, 1 + gap.count("\n"))


def test_a_job_that_is_submitted_as_a_here_document_is_followed():
    text = f"from=old\nsbatch <<EOF\n#SBATCH -J tune\n{TRAIN} --load $from/\\$SLURM_JOB_NAME.pt\nEOF"
    assert Path(launch(text).only("missing-file")["data"]["file"]) == Path("old/tune.pt")


def test_a_command_that_only_running_could_tell_is_skipped():
    assert launch("line=$(python plan.py)\n$line").skips("the command at train.sh:2")


def test_fairseq_does_not_look_for_its_default_name_in_the_working_folder():
    copy_fixtures()
    os.rename("old.pt", "checkpoint_last.pt")
    assert (
        "./"
        in launch("fairseq-train --restore-file checkpoint_last.pt").only("missing-file")["fixes"][0]["title"]
    )
    launch("fairseq-train --restore-file ./checkpoint_last.pt").assert_clean()


def test_a_hub_name_stays_one_after_an_earlier_command_has_named_its_owner():
    launch(f"python stats.py org/data\n{TRAIN} --model_name_or_path org/name --output_dir out").assert_clean()


def test_a_flag_that_no_table_lists_is_known_by_its_words():
    finding = launch(f"{TRAIN} --pretrain_projector s1/a.bin --save_init s2/a.bin").only("missing-file")
    assert (finding["severity"], Path(finding["data"]["file"])) == ("warning", Path("s1/a.bin"))


def test_a_config_past_a_limit_is_listed_as_skipped():
    write("long.yaml", "".join(f"k{n}: 1\n" for n in range(configs.MAX_KEYS)) + "resume: gone.pt")
    for n in range(configs.MAX_CONFIG_FILES + 1):
        write(f"deep{n}.yaml", f"_BASE_: deep{n + 1}.yaml")
    for name in ("long.yaml", "deep0.yaml"):
        assert launch(f"python train.py --config {name}").skips("past the limit")


def test_encoded_data_past_the_limit_is_a_gap_with_the_command_that_scans_it(monkeypatch):
    monkeypatch.setattr("ckptcheck.commands.launch.data.MAX_SCANNED_BYTES", 10)
    weights("a.safetensors")
    numpy.save("train.npy", numpy.zeros((9, 4), "int32"))
    answer = launch(f"{TRAIN} --init_from a.safetensors --data train.npy")
    assert "ckptcheck vocab train.npy --checkpoint a.safetensors" in [
        gap["command"] for gap in answer["skipped"]
    ]


@pytest.mark.parametrize("flag", ["--model_name_or_path", "--tokenizer_name", "--data", "--resume"])
def test_a_bare_word_one_letter_from_a_folder_is_a_mistyped_path(flag):
    weights("gpt2.fitted/model.safetensors")
    finding = launch(f"{TRAIN} {flag} gpt2.fited").only("missing-file")
    assert (finding["severity"], finding["data"]["suggestion"]) == ("warning", "gpt2.fitted")


@pytest.mark.parametrize(
    ("words", "folder"),
    [
        ("--model_name_or_path t5-small", "mt5-small"),
        ("--data cifar10", "cifar100"),
        ("--data mnist", "qmnist"),
    ],
)
def test_a_name_may_resemble_a_folder(words, folder):
    weights(f"{folder}/model.safetensors")
    assert not launch(f"{TRAIN} {words}").alarms


def test_a_mistyped_program_is_named_with_the_one_that_was_meant():
    weights("a.pt"), write("src/train.py")
    finding = launch("python src/trian.py --init_from a.pt").only("missing-file")
    assert finding["fixes"][0]["title"] == "Use src/train.py, which exists"
    launch("python src/installed.py --init_from a.pt").assert_clean()


def test_a_function_that_calls_itself_twice_is_given_up_and_the_rest_is_read():
    write("again.sh", "again() { again; again; }\nagain\npython train.py --resume absent.pt --save_dir out\n")
    answer = ask("launch", "again.sh")
    assert answer.rules == ["missing-file"]
    assert any("nested past the limit" in gap["why"] for gap in answer["skipped"])
