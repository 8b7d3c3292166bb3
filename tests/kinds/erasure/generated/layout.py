"""The tables of a generated project, and how the links between them can be seen."""

from dataclasses import dataclass, field
from random import Random

TENANTS = ("eu", "us", "uk")
# A table's own key, and a column that refers to it.
KEY_NAMES = (
    ("id", "{noun}_id"),
    ("{noun}_id", "{noun}_id"),
    ("Id", "{Noun}Id"),
    ("{noun}ID", "{noun}ID"),
    ("{noun}_no", "fk_{noun}"),
    ("pk", "{noun}_key"),
)
FEATURES = {
    "append_only": 0.3,
    "lines": 0.6,
    "products": 0.3,
    "visits": 0.3,
    "subscriptions": 0.25,
    "email_changes": 0.2,
    "comments": 0.4,
    "households": 0.35,
    "companies": 0.35,
    "referrer": 0.25,
    "referrals": 0.25,
    "gifts": 0.2,
    "waitlist": 0.25,
    "mail_log": 0.3,
    "order_log": 0.25,
    "snapshot": 0.25,
    "staging": 0.35,
}


@dataclass(frozen=True)
class Column:
    name: str
    type: str  # `key` stands for the type that each warehouse picks for its keys
    required: bool = False


@dataclass
class Table:
    """Columns go by their role, such as `id` or `person`, whatever the project calls them."""

    role: str
    name: str
    noun: str
    columns: dict[str, Column]
    form: str = "source"  # or `undeclared`, `incremental` or `snapshot`

    @property
    def made_by_dbt(self):
        return self.form in ("incremental", "snapshot")

    @property
    def identity(self):
        """The columns that tell one row from the next."""
        if "id" not in self.columns:
            return []
        return [role for role in ("tenant", "id", "load") if role in self.columns]


@dataclass(frozen=True)
class Link:
    child: str
    column: str
    parent: str
    key: str
    evidence: str  # `foreign key`, `test` or `join`
    target_type: str = ""  # for a typed reference, the value of the child's type column

    @property
    def name(self):
        return f"{self.child}_{self.column}_{self.parent}"


@dataclass
class Layout:
    random: Random
    tenancy: str  # `none`, `column`, or `schemas` for one schema for each tenant
    features: set[str]
    key_names: tuple[str, str]
    tenant_name: str
    tables: dict[str, Table] = field(default_factory=dict)
    links: list[Link] = field(default_factory=list)

    @property
    def tenants(self):
        return {"none": TENANTS[:1], "column": TENANTS, "schemas": TENANTS[:2]}[self.tenancy]

    def schemas(self, table):
        if table.made_by_dbt:
            return ("analytics",)
        return self.tenants if self.tenancy == "schemas" else ("raw",)

    def stored(self, table):
        """The columns in the warehouse, where a schema may stand for the tenant."""
        implied = self.tenancy == "schemas" and not table.made_by_dbt
        return {r: c for r, c in table.columns.items() if not (implied and r == "tenant")}

    def pairs(self, link):
        """The child's and the parent's columns that must all be equal."""
        scoped = self.tenancy != "none" and link.key == "id"
        return [(link.column, link.key), *([("tenant", "tenant")] if scoped else [])]

    def can_have_foreign_key(self, link):
        unique = link.key == "id" and "load" not in self.tables[link.parent].columns
        return unique and not link.target_type

    def add(self, role, noun, *, name="", keyed=True, form="source", **types):
        columns = {"id": Column(self._spell(0, noun), "key")} if keyed else {}
        if self.tenancy != "none":
            columns["tenant"] = Column(self.tenant_name, "text")
        columns |= {each: Column(each, kind) for each, kind in types.items()}
        self.tables[role] = Table(role, name or role, noun, columns, form)

    def refer(self, child, column, parent, *, noun="", required=False):
        name = self._spell(1, noun or self.tables[parent].noun)
        self.tables[child].columns[column] = Column(name, "key", required)
        self.link(child, column, parent)

    def link(self, child, column, parent, key="id", target_type=""):
        choices = ["join", "join", "join", "test"]
        if self.can_have_foreign_key(Link(child, column, parent, key, "", target_type)):
            choices.append("foreign key")
        evidence = self.random.choice(choices)
        self.links.append(Link(child, column, parent, key, evidence, target_type))

    def _spell(self, index, noun):
        return self.key_names[index].format(noun=noun, Noun=noun.title())


def make_layout(seed: int) -> Layout:
    random = Random(f"layout {seed}")
    features = {name for name, share in FEATURES.items() if random.random() < share}
    if "append_only" in features:
        features.discard("snapshot")
    tenancy = random.choice(["none", "none", "column", "column", "schemas"])
    tenant_name = random.choice(["region", "tenant_id", "shop_code"])
    layout = Layout(random, tenancy, features, random.choice(KEY_NAMES), tenant_name)
    _add_people_and_their_rows(layout)
    _add_shared_rows(layout)
    _add_mentions(layout)
    _add_history(layout)
    return layout


def _add_people_and_their_rows(layout):
    random, has = layout.random, layout.features
    noun = random.choice(["customer", "member", "client", "user"])
    loads = {"load": "int"} if "append_only" in has else {}
    details = {"email": "text", "full_name": "text", "phone": "text", "status": "text"}
    layout.add("people", noun, name=f"{noun}s", **details, **loads)
    loads = loads if random.random() < 0.5 else {}
    layout.add("orders", "order", status="text", total="int", **loads)
    layout.refer("orders", "person", "people", noun=random.choice(["", "", "buyer"]))
    if "products" in has:
        layout.add("products", "product", title="text")
    if "lines" in has:
        layout.add("lines", "line", name="order_lines", quantity="int")
        layout.refer("lines", "order", "orders")
        if "products" in has:
            layout.refer("lines", "product", "products")
        if random.random() < 0.3:
            layout.add("refunds", "refund", amount="int")
            layout.refer("refunds", "line", "lines")
    if "visits" in has:
        layout.add("visits", "visit", keyed=False, page="text")
        layout.refer("visits", "person", "people")
    if "subscriptions" in has:
        layout.add("subscriptions", "subscription", address="text", topic="text")
        layout.link("subscriptions", "address", "people", "email")
    if "email_changes" in has:
        layout.add("email_changes", "change", keyed=False, old_email="text")
        layout.refer("email_changes", "person", "people")
    if "comments" in has:
        layout.add("comments", "comment", target_type="text", target="key", body="text")
        for parent in ("people", "orders", "products"):
            if parent == "people" or (parent in layout.tables and random.random() < 0.6):
                layout.link("comments", "target", parent, target_type=layout.tables[parent].noun)


def _add_shared_rows(layout):
    has = layout.features
    if "households" in has:
        layout.add("households", "household", street="text")
        layout.refer("people", "household", "households")
        layout.add("deliveries", "delivery", parcels="int")
        layout.refer("deliveries", "household", "households")
    if "referrals" in has:
        required = layout.random.random() < 0.5
        layout.add("referrals", "referral", reward="int")
        for side in ("inviter", "invitee"):
            layout.refer("referrals", side, "people", noun=side, required=required)


def _add_mentions(layout):
    has = layout.features
    if "referrer" in has:
        layout.refer("people", "referrer", "people", noun="referrer")
    if "gifts" in has:
        layout.add("gifts", "gift", message="text")
        layout.refer("gifts", "person", "people", required=True)
        layout.refer("gifts", "recipient", "people", noun="recipient")
    if "companies" in has:
        layout.add("companies", "company", title="text", billing_contact="text")
        layout.add("invoices", "invoice", total="int")
        layout.refer("invoices", "company", "companies")
        # A joined contact looks like an owner, unless other people are seen to work there.
        if layout.random.random() < 0.5:
            layout.refer("people", "company", "companies")
            layout.link("companies", "billing_contact", "people", "email")
    if "waitlist" in has:
        layout.add("waitlist", "signup", form="undeclared", email="text", referred_by="text")
    if "mail_log" in has:
        layout.add("mail_log", "mail", form="undeclared", line="text")


def _add_history(layout):
    people, orders = layout.tables["people"], layout.tables["orders"]
    if "order_log" in layout.features:
        columns = dict(orders.columns)
        layout.tables["order_log"] = Table("order_log", "order_log", "", columns, "incremental")
    if "snapshot" in layout.features:
        columns = {r: c for r, c in people.columns.items() if r in ("id", "tenant", "email")}
        columns["version"] = Column("dbt_scd_id", "text")
        for name in ("updated_at", "valid_from", "valid_to"):
            columns[name] = Column(f"dbt_{name}", "timestamp")
        name = f"{people.noun}_history"
        layout.tables["snapshot"] = Table("snapshot", name, "", columns, "snapshot")
