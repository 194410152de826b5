"""What the `supply_chain` recipe needs to know about firms, goods and the officer's lists."""

from datetime import timedelta
from typing import Annotated, Literal, Self, get_args

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from risk_pipeline.workflow.sections.features import Window
from risk_pipeline.workflow.sections.sources import Sources
from risk_pipeline.workflow.values import ColumnName, ColumnNames, Section, as_list

Role = Literal["declarant", "owner", "operator", "overseas"]
Place = Literal["declarant", "owner", "operator", "overseas", "commodity", "trade"]
ROLES: tuple[Role, ...] = get_args(Role)
PLACES: tuple[Place, ...] = get_args(Place)


class FirmTable(Section):
    """A table about firms, which is joined once for each role."""

    table: Sources
    """The table, written like the main one."""
    firm: str
    """Its column of firm ids."""
    roles: Annotated[list[Role], BeforeValidator(as_list, json_schema_input_type=list[Role] | Role)] = [*ROLES]
    """The roles whose ids it holds."""


class Register(FirmTable):
    """The firm register: a row for each firm, or with `changed` one for each state of a firm."""

    changed: str | None = None
    """The date from which a row holds."""
    static: bool = False
    """Without `changed`: your word that today's names, kinds and ratings have always held."""
    name: str | None = None
    """The column of names."""
    kind: str | None = None
    """The column that says what kind of firm it is."""
    rating: str | None = None
    """The column of ratings."""
    registered: str | None = None
    """The date on which the firm was first registered."""


class Penalties(FirmTable):
    """A row for each penalty."""

    date: str
    """The date from which the penalty was known."""
    amount: str | None = None
    """The column of fines."""


class Dishonest(FirmTable):
    """A list of dishonest firms. It raises a flag, and no model sees it."""

    date: str
    """The date of the listing."""
    until: str | None = None
    """The date on which the listing ends, empty while it stands."""


class Inspections(Section):
    """A row for each inspected declaration, whose outcome is in the column that `label` names."""

    table: Sources
    """The table, written like the main one."""
    key: ColumnNames | None = None
    """Its columns that hold our `id`; by default those of the same name."""


class Weights(Section):
    """Your own weights in place of the learned ones. Only their proportions count."""

    parts: dict[Literal["firm", "commodity", "trade"], NonNegativeFloat] = {}
    """The weights of all three parts, as in {firm: 50, commodity: 30, trade: 20}."""
    roles: dict[Role, NonNegativeFloat] = {}
    """The weights of all roles within the firm part."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.parts and len(self.parts) < 3:
            raise ValueError("give `parts` a weight for each of firm, commodity and trade")
        if any(given and not sum(given.values()) for given in (self.parts, self.roles)):
            raise ValueError("the weights are all 0. Raise one")
        return self


class InspectionPlan(Section):
    """Which of each day's declarations to inspect."""

    capacity: PositiveFloat = 0.1
    """The inspections of a day: a count, or under 1 a share of its declarations."""
    random_share: float = Field(0.1, ge=0, le=1)
    """The share of them that is drawn at random. The rest are the riskiest declarations."""


class SupplyChain(Section):
    """The inputs, the score's parts and the rankings of the `supply_chain` recipe."""

    inspections: Inspections | None = None
    """Inspections and seizures, where they are not a column of the declarations."""
    firm_list: FirmTable | None = None
    """High-risk and low-risk firms to learn from in place of inspections. `label` names its column."""
    firm_register: Register | None = None
    """The firm register."""
    penalties: Penalties | None = None
    """Penalties."""
    dishonest: Dishonest | None = None
    """Dishonest firms."""
    place: ColumnName | None = None
    """The place of declaration; by default the first of `categories` with office or port in its name."""
    unit_price: ColumnName | None = None
    """The price to set against the commodity's norm; by default a derived `unit_price`, or else `amount`."""
    route: ColumnNames = []
    """The columns that make a commodity's route, such as the countries of origin and departure. By default
    what the first further entity's key holds beside firms, goods and derived columns."""
    entities: dict[str, Place] = {}
    """The role or part that each further entity adds to; by default `trade`."""
    columns: dict[ColumnName, Place] = {}
    """The same for columns of the declarations."""
    weights: Weights = Weights()
    """Your own weights of the parts and roles."""
    ranked: Window = timedelta(days=730)
    """How far back from the newest declaration the rankings go."""
    roll_up: Literal["mean", "riskiest", "latest"] = "mean"
    """How the points of a chain's or firm's declarations become its own."""
    steadying: NonNegativeFloat = 2
    """How many average declarations are added to a firm's mean, so that one bad day does not top the list."""
    inspection_plan: InspectionPlan = InspectionPlan()
    """The day's capacity, and the share of it that is drawn at random."""
    max_chains: int = Field(1000, ge=1, le=100_000)
    """The most combinations that one assessment may ask for."""

    def facts(self, role: str) -> dict[str, str]:
        """By topic, the columns that the firm tables give to a role."""
        found: dict[str, str | None] = {}
        if (register := self.firm_register) and role in register.roles:
            for topic in ("name", "kind", "rating"):
                found[topic] = (column := getattr(register, topic)) and f"{role}_register_{column}"
            found["years_registered"] = register.registered and f"{role}_years_registered"
            found["names"] = register.changed and register.name and f"{role}_names_{register.name}_distinct"
        if (penalties := self.penalties) and role in penalties.roles:
            found["penalties"] = f"{role}_penalties_rows"
            found["fines"] = penalties.amount and f"{role}_penalties_{penalties.amount}_sum"
            found["since_penalty"] = f"{role}_penalties_days_since"
        if (dishonest := self.dishonest) and role in dishonest.roles:
            found["since_listing"] = f"{role}_listing_days_since"
            found["listed_until"] = dishonest.until and f"{role}_listing_{dishonest.until}"
        return {topic: column for topic, column in found.items() if column}
