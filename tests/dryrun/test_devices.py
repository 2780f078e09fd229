import ast
import sys

import pytest

from tests.dryrun.running import SCRIPTS, dry_run, line_of, run_script

SCRIPT = SCRIPTS / "idioms.py"
IDIOMS = [
    node
    for node in ast.parse(SCRIPT.read_text()).body
    if isinstance(node, ast.FunctionDef) and node.name.startswith(("ok_", "bad_"))
]
STOPS = {
    "a_cpu_generator": "Expected a 'cuda' device type for generator",
    "a_gpu_generator": "Expected a 'cpu' device type for generator",
    "a_random_state_on_the_gpu": "RNG state must be",
    "the_gpus_random_state_on_the_gpu": "RNG state must be",
    "cross_entropy_under_autocast": "torch.nn.functional.binary_cross_entropy and",
    "a_scaler_with_half_weights": "Attempting to unscale FP16",
}


@pytest.mark.parametrize("old", [False, True], ids=["new torch", "torch 1.12"])
def test_refuses_exactly_what_cuda_refuses(request, old):
    python = request.getfixturevalue("fairseq_python") if old else sys.executable
    answer = dry_run(python, SCRIPT)

    refused = [one.name for one in IDIOMS if one.name.startswith("bad_") and not (old and "1_13" in one.name)]
    blamed = [
        idiom.name
        for finding in answer.alarms
        for idiom in IDIOMS
        if idiom.lineno <= finding["line"] <= idiom.end_lineno
    ]
    assert blamed == refused
    assert answer.rules == ["device-mismatch"] * len(refused)
    (counters,) = [one for one in answer.alarms if "step counters" in one["message"]]
    assert "state['step']" in counters["fixes"][0]["title"]
    for idiom in IDIOMS:
        assert f"{'raised' if idiom.name in refused else 'ran'} {idiom.name} " in answer.output, answer.output
    for name, message in STOPS.items():
        assert f"raised stops_at_{name} {message}" in answer.output, answer.output


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("torch.randn(2, device='cuda', generator=torch.Generator())", "torch.Generator(device='cuda')"),
        ("torch.randn(2, generator=torch.Generator('cuda'))", "device=generator.device"),
        ("torch.set_rng_state(torch.get_rng_state().cuda())", "state.cpu()"),
        ("with torch.autocast('cuda'): nn.BCELoss()(*torch.ones(2, 2).cuda())", "BCEWithLogitsLoss"),
        ("torch.amp.GradScaler().unscale_(half())", "weights in float32"),
    ],
)
def test_a_refusal_that_ends_the_run_has_its_own_advice(line, advice):
    half = """
def half():
    weight = nn.Parameter(torch.ones(1).half().cuda())
    weight.grad = torch.ones_like(weight)
    return Descent([{"params": [weight]}], {})
"""
    finding = run_script(half + line).only("device-mismatch")
    assert line_of(finding) == line
    assert advice in finding["fixes"][0]["title"]
