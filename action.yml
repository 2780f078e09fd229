name: ckptcheck
description: Check that checkpoints, vocabularies, data and training scripts fit, before a job is queued.
branding:
  icon: check-circle
  color: green

inputs:
  args:
    description: What follows `ckptcheck`, split as a shell would split it.
    default: check
  extras:
    description: Extras to install, such as `hdf5,arrow`.
    default: ""
  working-directory:
    description: The folder to run in.
    default: .
  sarif-file:
    description: Where to write a SARIF report as well, from the folder to run in.
    default: ""

runs:
  using: composite
  steps:
    - name: Install ckptcheck
      shell: bash
      env:
        EXTRAS: ${{ inputs.extras }}
      run: |
        python3 -m venv "$RUNNER_TEMP/ckptcheck"
        "$RUNNER_TEMP/ckptcheck/bin/pip" install --quiet "$GITHUB_ACTION_PATH${EXTRAS:+[$EXTRAS]}"
    - name: Run ckptcheck
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        ARGS: ${{ inputs.args }}
        SARIF_FILE: ${{ inputs.sarif-file }}
      run: |
        words=()
        while IFS= read -r word; do words+=("$word"); done < <(xargs printf '%s\n' <<< "$ARGS")
        reports=(--format github --report "markdown=$GITHUB_STEP_SUMMARY")
        if [ -n "$SARIF_FILE" ]; then reports+=(--report "sarif=$SARIF_FILE"); fi
        "$RUNNER_TEMP/ckptcheck/bin/ckptcheck" "${words[0]}" "${reports[@]}" "${words[@]:1}"
