name: tokaudit
description: Audit a model's tokenizer, and fail on its defects.
branding:
  icon: check-circle
  color: blue

inputs:
  target:
    description: Folders in the checkout or models on the Hugging Face Hub, one a line.
    default: .
  config:
    description: The config file, by default tokaudit.toml or pyproject.toml. A pull request gets the base branch's.
    default: ""
  baseline:
    description: A file of accepted findings. A pull request gets the base branch's.
    default: ""
  fail-on:
    description: Fail from this severity up (error, warning or note). By default the config's, else error.
    default: ""
  args:
    description: More options of `tokaudit check`, quoted as in a shell. Nothing is expanded.
    default: ""
  token:
    description: A Hugging Face token, for gated and private models. An empty one counts as none.
    default: ""
  transformers:
    description: The version of transformers that loads the tokenizer.
    default: 5.27.1
  packages:
    description: More packages to install, such as plugins, one requirement a line.
    default: ""
  python-version:
    description: The Python that runs tokaudit, 3.11 or later. The job's own Python is left as it is.
    default: "3.12"
  working-directory:
    description: The folder that the other paths start from.
    default: .

outputs:
  verdict:
    description: pass, fail, unavailable or incomplete.
    value: ${{ steps.audit.outputs.verdict }}
  exit-code:
    description: 0, 1, 2 or 3, for those verdicts.
    value: ${{ steps.audit.outputs.exit-code }}
  sarif:
    description: The path of the SARIF report. Empty if the audit did not start.
    value: ${{ steps.audit.outputs.sarif }}
  reports:
    description: The folder with the report in every format. Empty if the audit did not start.
    value: ${{ steps.audit.outputs.reports }}

runs:
  using: composite
  steps:
    # This Python finds libpython by itself only in /opt/hostedtoolcache, and a container job mounts that elsewhere.
    # With the job's environment left alone, each step below sets LD_LIBRARY_PATH as setup-python would have.
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    # Outside the checkout and with -I, so that neither Python nor an installer reads a file of the audited repository.
    - id: install
      name: Install tokaudit
      shell: bash
      working-directory: ${{ runner.temp }}
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        INPUT_TRANSFORMERS: ${{ inputs.transformers }}
        INPUT_PACKAGES: ${{ inputs.packages }}
      run: |
        unset PYTHONPATH
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        home=$(mktemp -d "$RUNNER_TEMP/tokaudit.XXXXXX")
        cd "$home"
        printf '%s\n' "transformers==$INPUT_TRANSFORMERS" "$INPUT_PACKAGES" > requirements.txt
        "$PYTHON" -I -m pip install --quiet --disable-pip-version-check --target installer uv
        installer/bin/uv venv --quiet --no-config --no-project --python "$PYTHON" venv
        installer/bin/uv pip install --quiet --no-config --python venv "$GITHUB_ACTION_PATH" -r requirements.txt
        echo "python=$home/venv/bin/python" >> "$GITHUB_OUTPUT"

    - id: audit
      name: Audit the tokenizer
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        BASE_PYTHON: ${{ steps.python.outputs.python-path }}
        BASE_COMMIT: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha }}
        COMMIT_BEFORE: ${{ github.event.before }}
        INPUT_TARGET: ${{ inputs.target }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_TOKEN: ${{ inputs.token }}
      run: |
        unset PYTHONPATH
        export LD_LIBRARY_PATH="${BASE_PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        "$PYTHON" -I "$GITHUB_ACTION_PATH/action"
