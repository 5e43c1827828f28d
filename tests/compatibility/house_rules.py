"""A plugin written for 390ecbf, with the upgrade steps of the changelog applied and no other change."""

from tokaudit import Need, Skip, answered, check, counted, error, listed, note, show, show_decoded, warning


@check("own-pad-token")
def own_pad_token(audit):
    """Padding has a token of its own, since our trainer masks it out of the loss."""
    special = audit.declared.special.get("tokenizer_config.json", {})
    if (pad := special.get("pad_token")) and pad == special.get("eos_token"):
        at = audit.files.locate("tokenizer_config.json", "pad_token")
        yield error("pad-is-eos", f"{pad} pads and ends text.", fix="Add a pad token.", subjects=[pad], at=at)


@check("brand-names", needs=[Need.TOKENIZER])
def brand_names(audit):
    """Our names are one token each."""
    path, names = audit.tokenizer.path.bare, ["Hello", "Zyxwv"]
    split = [name for name, ids in answered(names, path.encode(names)) if len(ids) > 1]
    audit.measure(names=len(names), split=len(split), rows=audit.rows.count)
    if found := audit.find(lambda texts: [text in split for text in texts], names):
        message = f"{counted(len(split), 'name is', 'names are')} split: {listed(split)}"
        yield warning("Split Name", message, fix="Add it.", subjects=split, witness=show(found.text, path))


@check("last-turn", needs=[Need.CHAT])
def last_turn(audit):
    """A prompt never spells the end of text."""
    tokenizer = audit.tokenizer
    eos = tokenizer.roles["eos_token"]
    if any(eos.text in text for _, text in answered(audit.conversations, tokenizer.render(audit.conversations))):
        witness, at = show_decoded([eos.id], tokenizer), audit.declared.locate(eos.text)
        yield note("spelled", f"Prompts spell {eos.text}.", fix="End turns otherwise.", at=at, witness=witness)


@check("our-licence")
def our_licence(audit):
    """The licence is ours."""
    if "LICENSE" not in audit.files.names:
        raise Skip("There is no licence.")
