"""Listings of refs. git takes a name as a pattern, so its answers may be for longer ones."""

REF_FORMAT = "--format=%(objectname)%09%(refname)"  # as `ls-remote` prints them


def commits_by_ref(listing: str) -> dict[str, str]:
    lines = (line.partition("\t") for line in listing.split("\n") if line)
    return {ref: commit for commit, _, ref in lines}
