- id: tokaudit
  name: tokaudit
  description: Audit the tokenizer when one of its files changes.
  entry: tokaudit check
  # The target is an argument, so that a repository can name its own folders.
  args: ["."]
  language: python
  pass_filenames: false
  # Links too: a model folder often links to a shared vocabulary.
  types: []
  types_or: [file, symlink]
  files: |
    (?x)(^|/)(
        (tokenizer|vocab|chat_template|tokenization_|tokaudit)[^/]*
      | [^/]*\.(model|spm|tiktoken|tokenizer)
      | [^/]*(tekken[^/]*\.json|\.model\.v[0-9][^/]*)
      | ((generation|processor|preprocessor|video_preprocessor|adapter|sentence_bert)_)?config\.json
      | config_sentence_transformers\.json
      | (special_tokens_map|added_tokens|model_index|normalizer|byte_maps|entity_vocab|target_vocab)\.json
      | (artists|emoji|genres|lyrics|word_pronunciation|word_shape)\.json
      | merges\.txt | dict\.txt | bpe\.codes
      | [^/]*\.(jinja2?|j2)
    )$
