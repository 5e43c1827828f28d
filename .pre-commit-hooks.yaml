- id: tokaudit
  name: tokaudit
  description: Audit the tokenizer when a file that it may read changes, and compare it with HEAD.
  entry: tokaudit check --since HEAD
  # A changed template is a warning, and pre-commit hides what a passing hook prints.
  verbose: true
  # The target is an argument, so that a repository can name its own folders.
  args: ["."]
  language: python
  pass_filenames: false
  # Links too: a model folder often links to a shared vocabulary.
  types: []
  types_or: [file, symlink]
  # A config or the tokenizer's code can name any file, so this lists those that are no part of a model.
  files: |
    (?xi)^(?!
        .*\.(md|rst|pdf|ipynb|png|jpe?g|gif|svg|webp|mp4)$
      | (.*/)?(licen[cs]e|notice|readme)(\.txt)?$
      | (.*/)?\.(git[a-z]*|github/.*|gitlab-ci\.yml)$
    )
