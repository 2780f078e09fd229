"""Programs that start other programs, and those that need no attention."""

from __future__ import annotations


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


SHELLS = _names("bash sh zsh dash ksh sbatch")
SCRIPT_SUFFIXES = (".sh", ".bash", ".sbatch", ".slurm")

# These take `-m MODULE` in place of a file.
MODULE_LAUNCHERS = _names(
    """torchrun torch.distributed.launch torch.distributed.run accelerate accelerate.commands.launch
    deepspeed deepspeed.launcher.runner uv"""
)
LAUNCHERS = MODULE_LAUNCHERS | _names(
    """srun mpirun mpiexec horovodrun jsrun env nohup time timeout nice ionice exec command stdbuf setsid
    taskset numactl conda mamba micromamba poetry pipenv pdm pixi nsys pdb"""
)
# First arguments with which a launcher starts nothing.
NOT_LAUNCHING = {
    "command": ("-v", "-V"),
    "accelerate": ("config", "env"),
    **dict.fromkeys(("conda", "mamba", "micromamba"), ("activate", "create", "install", "env", "shell")),
    **dict.fromkeys(("uv", "poetry", "pipenv", "pdm", "pixi"), ("pip", "sync", "add", "install", "venv")),
}
# Behind these, a path may mean another file than it does here.
ELSEWHERE = _names("docker podman singularity apptainer enroot ssh pdsh kubectl")

# The long names of those short options that say where a launcher starts its program.
SHORT_OPTIONS = {"env": {"-C": "chdir"}, "srun": {"-D": "chdir"}, "deepspeed": {"-H": "hostfile"}}
# Processes on each machine, and the number of machines.
RANK_OPTIONS = (("nproc_per_node", "nnodes"), ("num_gpus", "num_nodes"), ("num_processes", ""))

# Stands for the program in `python -c CODE`.
INLINE_CODE = "python -c"

# Sourced for the interpreter and the libraries; they are not followed.
ENVIRONMENT_SCRIPTS = r"(^|/)(activate|conda\.sh|mamba\.sh|\.?bashrc|\.?(bash_)?profile|\.zshrc)$|^/etc/"

# Their exit status is an answer, so `grep x f && ...` may go either way.
QUERIES = _names("grep egrep ls which command type hash cmp diff pgrep stat nvidia-smi")
# They write no checkpoint and no data, whatever their arguments.
BYSTANDERS = QUERIES | _names(
    """cat head tail wc du df find sort cut tr awk sed date sleep hostname chmod module conda mamba micromamba
    pip pip3 uv scontrol squeue tensorboard md5sum sha256sum ckptcheck"""
)

SBATCH_SHORT = {"D": "chdir", "a": "array", "J": "job-name", "N": "nodes", "n": "ntasks"}
SBATCH_SWITCHES = _names(
    """parsable exclusive requeue no-requeue wait W hold H quiet Q verbose v contiguous overcommit O
    oversubscribe s no-kill k test-only spread-job get-user-env nice"""
)
