"""Fills a layout with people and their rows, and remembers whose each row is."""

from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import count
from random import Random
from uuid import UUID

from tests.kinds.erasure.generated.layout import Layout

NAMES = ("ann", "joann", "bob", "cat", "dan", "eve", "flo", "gus", "hal", "ida", "jo", "kim")
KEY_TYPES = {"int": "int", "long": "bigint", "code": "text", "prefixed": "text", "uuid": "uuid"}


@dataclass(eq=False)
class Person:
    tenant: str
    key: object
    name: str
    email: str
    phone: str
    former_email: str = ""


@dataclass(frozen=True)
class Mention:
    """A reference to a person, or their address, in a row that is not theirs alone."""

    person: Person
    text: str


@dataclass(frozen=True)
class Row:
    values: dict[str, object]  # by the column's role; `tenant` is always there
    owners: frozenset[Person]  # empty for a row of the firm's, or of a stranger's
    mentions: dict[str, Mention] = field(default_factory=dict)

    @property
    def key(self):
        return self.values["id"]


class Population:
    """Keys restart for each table and each tenant, so that a wrong link finds rows to delete."""

    def __init__(self, layout: Layout, seed: int):
        self.layout, self._random = layout, Random(f"rows {seed}")
        self.key_style = self._random.choice(["int", "int", *KEY_TYPES])
        self.rows: dict[str, list[Row]] = {role: [] for role in layout.tables}
        self.people: list[Person] = []
        self._keys, self._numbers = Counter(), count(100)
        for self._tenant in layout.tenants:
            self._fill_tenant()
        self.subject = self._random.choice(self.people)

    def _fill_tenant(self):
        people = [self._person(name) for name in self._random.sample(NAMES, self._some(4, 6))]
        self.people += people
        self._anchor(people, self._households(people), self._companies(people))
        products = [self._add("products", [], title=f"item {n}") for n in range(self._some(3, 6))]
        # Shuffled, so that an order's key is some other person's key.
        buyers = [person for person in people for _ in range(self._random.choice([0, 1, 1, 2, 3]))]
        self._random.shuffle(buyers)
        orders = [self._order(person, products) for person in buyers]
        for person in people:
            self._own_rows(person)
            self._rows_about(person, self._random.choice([p for p in people if p is not person]))
        self._comments(people, orders, products)

    def _person(self, name):
        domain = f"{self._tenant}.example.com"
        phone = f"+44 7700 900{next(self._numbers)}"
        person = Person(self._tenant, self._key("people"), name, f"{name}@{domain}", phone)
        recorded = {"append_only", "snapshot", "email_changes"} & self.layout.features
        if recorded and self._chance(0.4):
            person.former_email = f"{name}.old@{domain}"
        return person

    def _households(self, people):
        if "households" not in self.rows:
            return {}
        groups = {}
        for person in people:
            groups.setdefault(self._some(1, len(people)), []).append(person)
        homes = {}
        for members in groups.values():
            home = self._add("households", members, street=f"{next(self._numbers)} High Street")
            for _ in range(self._some(1, 2)):
                self._add("deliveries", members, household=home.key, parcels=self._some(1, 5))
            homes |= dict.fromkeys(members, home.key)
            if self._chance(0.5):
                for member in members:
                    member.phone = members[0].phone
        return homes

    def _companies(self, people):
        """Each has at least two employees, and a contact who may work elsewhere."""
        employers, mixed = {}, self._random.sample(people, len(people))
        for staff in (mixed[:2], mixed[2:]):
            contact = self._random.choice(people)
            mentions = {"billing_contact": Mention(contact, contact.email)}
            values = {"title": f"Firm {next(self._numbers)}", "billing_contact": contact.email}
            company = self._add("companies", [], mentions, **values)
            for _ in range(self._some(1, 3)):
                self._add("invoices", [], company=company.key, total=next(self._numbers))
            employers |= dict.fromkeys(staff, company.key)
        return employers

    def _anchor(self, people, homes, employers):
        for number, person in enumerate(people):
            values = {"id": person.key, "full_name": person.name.title(), "phone": person.phone}
            values |= {"household": homes.get(person), "company": employers[person]}
            values |= {"status": self._random.choice(["active", "lapsed"]), "referrer": None}
            mentions = {}
            if number and self._chance(0.6):
                referrer = self._random.choice(people[:number])
                values["referrer"], mentions = referrer.key, _references(referrer=referrer)
            addresses = [person.email]
            if "append_only" in self.layout.features:
                addresses = [person.former_email] * bool(person.former_email)
                addresses += [person.email] * self._some(1, 2)
            for load, email in enumerate(addresses, 1):
                self._add("people", [person], mentions, **values, email=email, load=load)
            self._versions(person)

    def _versions(self, person):
        old, new = "2024-01-01 00:00:00", "2024-06-01 00:00:00"
        for email, start, end in ((person.former_email, old, new), (person.email, new, None)):
            if email:
                times = {"updated_at": start, "valid_from": start, "valid_to": end}
                version = f"{self._random.getrandbits(128):032x}"
                self._add(
                    "snapshot", [person], id=person.key, email=email, version=version, **times
                )

    def _order(self, person, products):
        status = self._random.choice(["paid", "paid", "open"])
        values = {"person": person.key, "status": status, "total": next(self._numbers), "load": 1}
        loads = [order := self._add("orders", [person], **values)]
        if "load" in self.layout.tables["orders"].columns and self._chance(0.5):
            loads.append(self._add("orders", [person], **order.values | {"load": 2}))
        for load in loads:
            self._add("order_log", [person], **load.values)
        for _ in range(self._some(1, 2)):
            product = self._random.choice(products).key
            line = self._add("lines", [person], order=order.key, product=product, quantity=1)
            if self._chance(0.4):
                self._add("refunds", [person], line=line.key, amount=next(self._numbers))
        return order

    def _own_rows(self, person):
        for _ in range(self._some(0, 2)):
            self._add("visits", [person], person=person.key, page=f"/page/{self._some(1, 3)}")
        if person.former_email:
            self._add("email_changes", [person], person=person.key, old_email=person.former_email)
        for address in filter(None, (person.email, person.former_email)):
            if self._chance(0.7):
                self._add("subscriptions", [person], address=address, topic="offers")
            line = f"Bounce from <{address}>, attempt {self._some(1, 3)}"
            self._add("mail_log", [], {"line": Mention(person, address)}, line=line)

    def _rows_about(self, person, other):
        if self._chance(0.7):
            sides = _references(inviter=person, invitee=other)
            keys = {"inviter": person.key, "invitee": other.key}
            self._add("referrals", [person, other], sides, **keys, reward=next(self._numbers))
        gift = {"person": person.key, "message": f"Card {next(self._numbers)}"}
        if self._chance(0.7):
            self._add("gifts", [person], _references(recipient=other), **gift, recipient=other.key)
        else:
            self._add("gifts", [person], **gift, recipient=None)
        stranger = f"guest{next(self._numbers)}@example.org"
        mention = {"referred_by": Mention(other, other.email)}
        self._add("waitlist", [], mention, email=stranger, referred_by=other.email)

    def _comments(self, people, orders, products):
        """A comment on an order is its buyer's only if the project shows that link."""
        linked = {link.parent for link in self.layout.links if link.child == "comments"}
        noun = self.layout.tables["people"].noun
        targets = [(noun, person.key, [person]) for person in people]
        targets += [("order", order.key, order.owners) for order in orders if "orders" in linked]
        targets += [("product", product.key, []) for product in products]
        for kind, key, owners in targets:
            if self._chance(0.7):
                body = f"Remark {next(self._numbers)}"
                self._add("comments", owners, target_type=kind, target=key, body=body)

    def _add(self, role, owners, mentions=None, /, **values):
        """A row of a table that the layout lacks is made all the same, and not kept."""
        values = {"tenant": self._tenant, **values}
        values["id"] = values.get("id") or self._key(role)
        row = Row(values, frozenset(owners))
        if table := self.layout.tables.get(role):
            kept = {name: each for name, each in (mentions or {}).items() if name in table.columns}
            self.rows[role].append(replace(row, mentions=kept))
        return row

    def _key(self, role):
        self._keys[self._tenant, role] += 1
        number = self._keys[self._tenant, role]
        return {
            "int": number,
            "long": 5_000_000_000 + number,
            "code": f"K{number}",
            "prefixed": f"{role[:4].upper()}{number:06}",
            "uuid": str(UUID(int=self._random.getrandbits(128), version=4)),
        }[self.key_style]

    def _some(self, least, most):
        return self._random.randint(least, most)

    def _chance(self, share):
        return self._random.random() < share


def _references(**people):
    return {column: Mention(person, str(person.key)) for column, person in people.items()}
