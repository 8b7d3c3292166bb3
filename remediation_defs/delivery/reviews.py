"""Splitting a plan's patches into reviews, in the order in which they have to land."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, cast

from remediation_defs.delivery.merge_status import MergeStatus, merge_status
from remediation_defs.delivery.patch_groups import patch_groups
from remediation_defs.model.consumer import Finding, Verdict
from remediation_defs.model.effect import Effect
from remediation_defs.model.migration import Migration
from remediation_defs.model.patch import FilePatch, patched_consumers, patches_for
from remediation_defs.model.plan import Delivery
from remediation_defs.model.settings import Settings
from remediation_defs.model.settings.github import GitHubSettings
from remediation_defs.model.stages import RolloutName, Verification
from remediation_defs.model.values import Value, digest_of
from remediation_defs.report.diff import released_patches
from resources.github.address import full_name

BRANCH, PULL_REQUEST = "review_branch", "pull_request"  # kinds of effect
_RELEASE = "release"  # the rollout's step whose patches ship with the producer's change
_Read = Callable[[list[str]], Mapping[str, bytes]]  # gives the content of these paths


class Review(Value):
    """The patches that are reviewed as one: a pull request, or a branch without GitHub."""

    name: str  # unique in a plan
    repository: str
    branch: str
    github: str = ""
    consumers: tuple[str, ...] = ()
    after: tuple[str, ...] = ()  # names of the reviews that must land before it
    with_change: bool = False  # ships with the producer's change, so the gate awaits no merge

    def part_of(self, patches: Iterable[FilePatch]) -> tuple[FilePatch, ...]:
        within = (patch for patch in patches if patch.repository == self.repository)
        return patches_for(within, set(self.consumers))

    def released(self, delivery: Delivery) -> tuple[FilePatch, ...]:
        return self.part_of(released_patches(delivery.plan.verification, delivery.decisions))

    def files(
        self, delivery: Delivery, read: _Read
    ) -> list[tuple[bytes | None, FilePatch, FilePatch]]:
        """For each released file: its content as read, its whole patch, and this review's part."""
        patches, parts = delivery.plan.verification.patches, self.released(delivery)
        whole = {patch.path: patch for patch in patches if patch.repository == self.repository}
        contents = read([part.path for part in parts])
        return [(contents.get(part.path), whole[part.path], part) for part in parts]

    def merged_paths(self, delivery: Delivery, read: _Read) -> list[str]:
        return [
            whole.path
            for content, whole, part in self.files(delivery, read)
            if merge_status(content, whole, part) is MergeStatus.MERGED
        ]


def branch_name(migration_id: str) -> str:
    return f"remediation/{migration_id}"


def patch_effects(
    migration: Migration,
    verification: Verification,
    settings: Settings | None = None,
    owners: Callable[[FilePatch], Iterable[str]] = lambda _: (),
) -> tuple[Effect, ...]:
    """Upstreams first: one for each review, and one for each held consumer's patch in it."""
    settings = settings or Settings()
    reviews = list(_split(settings, migration, verification))
    return tuple(
        effect
        for review in _in_order(reviews, verification.findings)
        for effect in _effects(review, verification, settings.github, owners)
    )


def review_of(effect: Effect) -> Review:
    return Review.model_validate(effect.intent["review"])


def is_draft(effects: Iterable[Effect]) -> bool:
    return all(effect.intent.get("draft", True) for effect in effects)


def reviewers_of(effects: Iterable[Effect]) -> list[str]:
    """As the plan listed them. A plan that lists none asks nobody."""
    listed = (cast("list[str]", effect.intent.get("reviewers", [])) for effect in effects)
    return _once(name for names in listed for name in names)


def reviews_in(delivery: Delivery) -> list[Review]:
    """Those of the plan, as it listed them, whatever the configuration says today."""
    effects = (e for e in delivery.plan.effects if e.kind in (BRANCH, PULL_REQUEST))
    # One without consumers is an earlier plan's, listed only to be closed.
    return [review for review in dict.fromkeys(map(review_of, effects)) if review.consumers]


def _split(
    settings: Settings, migration: Migration, verification: Verification
) -> Iterator[Review]:
    branch, late = branch_name(migration.id), _with_change(verification)
    names = verification.names
    hosted = {r.name: r for r in settings.repositories if r.github}
    for name in sorted({patch.repository for patch in verification.patches}):
        patches = [patch for patch in verification.patches if patch.repository == name]
        edited = patched_consumers(patches)
        consumers = tuple(each for each in names if each in edited)
        groups = {"": consumers}
        if name in hosted and settings.github.pull_requests == "per_consumer":
            together = patch_groups(verification.findings, patches, consumers, _neighbours(patches))
            groups = {_slug(names[group[0]], group[0]): group for group in together}
        elif early := tuple(each for each in consumers if each not in late):
            groups = {"": early, "with-contract": tuple(c for c in consumers if c in late)}
        for slug, group in groups.items():
            yield Review(
                name=f"{name}/{slug}" if slug else name,
                repository=name,
                branch=f"{branch}--{slug}" if slug else branch,
                github=full_name(hosted[name]) if name in hosted else "",
                consumers=group,
                with_change=not late.isdisjoint(group),
            )


def _with_change(verification: Verification) -> set[str]:
    """The consumers whose patches are wrong until the producer's last step ships."""
    findings, patches = verification.findings, verification.patches
    if verification.rollout is RolloutName.TOGETHER:
        return {finding.consumer.id for finding in findings}
    late = {name for step in verification.steps if step.name == _RELEASE for name in step.consumers}
    edited = patched_consumers(patches)
    readers = edited & {f.consumer.id for f in findings if f.consumer.kind != "source"}
    groups = patch_groups(findings, patches, readers, _neighbours(patches)) if late else ()
    return late.union(*(group for group in groups if not late.isdisjoint(group)))


def _slug(name: str, consumer_id: str) -> str:
    words = re.sub(r"[^a-z0-9_]+", "-", name.lower())[:40].strip("-")
    return f"{words or 'part'}-{digest_of(consumer_id)[:6]}"


def _neighbours(patches: Iterable[FilePatch]) -> Iterator[tuple[str, ...]]:
    """Git cannot merge two branches that edit the same line, or lines next to each other."""
    for patch in patches:
        for first, second in pairwise(sorted(patch.splices, key=lambda s: (s.start, s.end))):
            if (patch.before or "").count("\n", first.end, second.start) < 2:
                yield (*first.consumers, *second.consumers)


def _in_order(reviews: Sequence[Review], findings: Sequence[Finding]) -> Iterator[Review]:
    """Where two read from each other, the one with the earliest consumer goes first."""
    import networkx  # slow to import, and most commands need none

    upstreams = {finding.consumer.id: finding.consumer.upstreams for finding in findings}
    graph = networkx.from_dict_of_lists(upstreams, networkx.DiGraph)
    place = {name: index for index, name in enumerate(upstreams)}
    waiting = sorted((r for r in reviews if r.consumers), key=lambda r: place[r.consumers[0]])
    reads = {}
    for review in waiting:
        _, *layers = networkx.bfs_layers(graph, list(review.consumers))
        above = {name for layer in layers for name in layer}
        sooner = (r for r in waiting if review.with_change or not r.with_change)
        reads[review.name] = {r.name for r in sooner if not above.isdisjoint(r.consumers)}
    done: list[str] = []
    while waiting:
        review = next((r for r in waiting if reads[r.name].issubset(done)), waiting[0])
        waiting.remove(review)
        after = tuple(name for name in done if name in reads[review.name])
        yield review.model_copy(update={"after": after})
        done.append(review.name)


def _once(names: Iterable[str]) -> list[str]:
    """GitHub ignores the case of a name."""
    return sorted({name.lower(): name for name in names}.values(), key=str.lower)


def _effects(
    review: Review,
    verification: Verification,
    github: GitHubSettings,
    owners: Callable[[FilePatch], Iterable[str]],
) -> Iterator[Effect]:
    def effect(target: str, what: str, patches: Sequence[FilePatch], condition: str = "") -> Effect:
        content = digest_of({patch.path: (patch.before, patch.after) for patch in patches})
        intent: dict[str, Any] = {"review": review.model_dump(mode="json"), "patch": content}
        summary = f"Commit {what} to a review branch of {review.repository}"
        if review.github:
            form = "draft pull request" if github.drafts else "pull request"
            summary = f"Put {what} in a {form} in {review.github}"
            # Each key is left out where it says nothing, so that earlier digests still hold.
            if not github.drafts:
                intent["draft"] = False
            if github.request_reviews and (names := _once(n for p in patches for n in owners(p))):
                intent["reviewers"] = names
                summary += f", and ask {', '.join(names)} to review it"
        return Effect(
            kind=PULL_REQUEST if review.github else BRANCH,
            target=target,
            summary=summary,
            intent=intent,
            condition=condition,
        )

    if patches := review.part_of(released_patches(verification)):
        yield effect(review.name, f"{len(patches)} file{'s' if len(patches) > 1 else ''}", patches)
    for consumer in (f.consumer for f in verification.findings if f.verdict is Verdict.HELD):
        if consumer.id in review.consumers:
            patches = review.part_of(patches_for(verification.patches, {consumer.id}))
            target = f"{review.repository}:{consumer.id.removeprefix(f'{review.repository}:')}"
            yield effect(target, f"the patch for {consumer.name}", patches, consumer.id)
