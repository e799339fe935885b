# Codex does not read `disable-model-invocation`. A run spends money, so only a person starts one.
policy:
  allow_implicit_invocation: false
