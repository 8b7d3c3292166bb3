"""Splitting a plan's patches into reviews, in the order in which they have to land."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from remediation_defs.delivery.branches import BRANCH, branch_effects, branch_name
from remediation_defs.delivery.ties import tied_groups
from remediation_defs.model.consumer import Finding, Verdict
from remediation_defs.model.effect import Effect
from remediation_defs.model.migration import Migration
from remediation_defs.model.patch import FilePatch, patches_for
from remediation_defs.model.plan import Delivery
from remediation_defs.model.settings import Settings
from remediation_defs.model.stages import Verification
from remediation_defs.model.values import Value, digest_of
from remediation_defs.report.diff import released_patches
from resources.github.address import full_name

PULL_REQUEST = "pull_request"


class Review(Value):
    """The patches that are reviewed as one: a pull request, or a branch without GitHub."""

    name: str  # unique in a plan
    repository: str
    branch: str
    github: str = ""
    consumers: tuple[str, ...] = ()
    after: tuple[str, ...] = ()  # names of the reviews that must land before it

    def part_of(self, patches: Iterable[FilePatch]) -> tuple[FilePatch, ...]:
        within = (patch for patch in patches if patch.repository == self.repository)
        return patches_for(within, set(self.consumers))

    def released(self, delivery: Delivery) -> tuple[FilePatch, ...]:
        return self.part_of(released_patches(delivery.plan.verification, delivery.decisions))


def patch_effects(
    settings: Settings, migration: Migration, verification: Verification
) -> tuple[Effect, ...]:
    """A review branch or a pull request for every patch, upstreams first."""
    branches = branch_effects(migration, verification)
    reviews = list(_split(settings, migration, verification))
    effects: list[Effect] = []
    for review in _in_order(reviews, verification.findings):
        if review.github:
            effects += _effects(review, verification)
        else:
            effects += [e for e in branches if e.intent["repository"] == review.repository]
    return tuple(effects)


def review_of(effect: Effect) -> Review:
    return Review.model_validate(effect.intent["review"])


def reviews_in(delivery: Delivery) -> list[Review]:
    """Those of the plan, as it listed them, whatever the configuration says today."""
    reviews: dict[str, Review] = {}
    for effect in delivery.plan.effects:
        if effect.kind == PULL_REQUEST:
            review = review_of(effect)
            reviews[review.name] = review
        elif effect.kind == BRANCH and (name := str(effect.intent["repository"])) not in reviews:
            consumers = _consumers(name, delivery.plan.verification)
            branch = str(effect.intent["branch"])
            reviews[name] = Review(name=name, repository=name, branch=branch, consumers=consumers)
    return list(reviews.values())


def _split(
    settings: Settings, migration: Migration, verification: Verification
) -> Iterator[Review]:
    branch = branch_name(migration.id)
    names = {finding.consumer.id: finding.consumer.name for finding in verification.findings}
    for name in sorted({patch.repository for patch in verification.patches}):
        repository, consumers = settings.repository(name), _consumers(name, verification)
        github = full_name(repository) if repository.github else ""
        whole = Review(
            name=name, repository=name, branch=branch, github=github, consumers=consumers
        )
        if not github or settings.github.pull_requests == "per_repository":
            yield whole
            continue
        patches = whole.part_of(verification.patches)
        for group in tied_groups(verification.findings, patches, consumers, _neighbours(patches)):
            words = re.sub(r"[^a-z0-9_]+", "-", names[group[0]].lower())[:40].strip("-")
            slug = f"{words or 'part'}-{digest_of(group[0])[:6]}"
            part = {"name": f"{name}/{slug}", "branch": f"{branch}--{slug}", "consumers": group}
            yield whole.model_copy(update=part)


def _consumers(repository: str, verification: Verification) -> tuple[str, ...]:
    patches = (patch for patch in verification.patches if patch.repository == repository)
    edited = {name for patch in patches for splice in patch.splices for name in splice.consumers}
    return tuple(f.consumer.id for f in verification.findings if f.consumer.id in edited)


def _neighbours(patches: Iterable[FilePatch]) -> Iterator[tuple[str, ...]]:
    """Git cannot merge two branches that edit the same line, or lines next to each other."""
    for patch in patches:
        for first, second in pairwise(sorted(patch.splices, key=lambda s: (s.start, s.end))):
            if (patch.before or "").count("\n", first.end, second.start) < 2:
                yield (*first.consumers, *second.consumers)


def _in_order(reviews: Sequence[Review], findings: Sequence[Finding]) -> Iterator[Review]:
    """Where two read from each other, the one with the earliest consumer goes first."""
    upstreams = {finding.consumer.id: finding.consumer.upstreams for finding in findings}
    place = {name: index for index, name in enumerate(upstreams)}
    waiting = sorted((r for r in reviews if r.consumers), key=lambda r: place[r.consumers[0]])
    reads = {}
    for review in waiting:
        above = _ancestors(review.consumers, upstreams).difference(review.consumers)
        reads[review.name] = {r.name for r in waiting if not above.isdisjoint(r.consumers)}
    done: list[str] = []
    while waiting:
        review = next((r for r in waiting if reads[r.name].issubset(done)), waiting[0])
        waiting.remove(review)
        after = tuple(name for name in done if name in reads[review.name])
        yield review.model_copy(update={"after": after})
        done.append(review.name)


def _ancestors(consumers: Iterable[str], upstreams: Mapping[str, Sequence[str]]) -> set[str]:
    found, stack = set[str](), list(consumers)
    while stack:
        new = set(upstreams.get(stack.pop(), ())) - found
        found |= new
        stack += new
    return found


def _effects(review: Review, verification: Verification) -> Iterator[Effect]:
    def effect(target: str, summary: str, patches: Sequence[FilePatch], condition: str) -> Effect:
        content = digest_of({patch.path: (patch.before, patch.after) for patch in patches})
        return Effect(
            kind=PULL_REQUEST,
            target=target,
            summary=summary,
            intent={"review": review.model_dump(mode="json"), "patch": content},
            condition=condition,
        )

    if patches := review.part_of(released_patches(verification)):
        files = f"{len(patches)} file{'s' if len(patches) > 1 else ''}"
        summary = f"Push {files} to {review.github}, and open a draft pull request"
        yield effect(review.name, summary, patches, "")
    for consumer in (f.consumer for f in verification.findings if f.verdict is Verdict.HELD):
        if consumer.id in review.consumers:
            patches = review.part_of(patches_for(verification.patches, {consumer.id}))
            summary = f"Put the patch for {consumer.name} in a pull request in {review.github}"
            yield effect(f"{review.repository}:{consumer.id}", summary, patches, consumer.id)
