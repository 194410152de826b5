"""The card as a PMML 4.4 scorecard, with its reason codes."""

import math
import re
from collections.abc import Iterator
from xml.etree import ElementTree

from risk_pipeline.scorecard.bins import Cuts
from risk_pipeline.scorecard.deployment import Deployment, spellings
from risk_pipeline.scorecard.fitted_card import Card, PointsModel
from risk_pipeline.scorecard.pmml_expressions import Element, Fields, apply, constant, element, field, if_stated
from risk_pipeline.scorecard.segmented_card import SegmentedCard

NO_REASON = "(no reason)"  # PMML wants a reason code on every attribute, even one that loses no points
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def card_pmml(model: PointsModel, deployment: Deployment) -> str:
    """Its outputs are `score`, `probability` and `reason_1`, `reason_2` and so on."""
    fields = Fields(model, deployment)
    if isinstance(model, SegmentedCard):
        segments = []
        for at, (name, card) in enumerate(model.cards.items()):
            inside = _in_bins(fields.ready[model.column], model.cuts, (model.homes == at).nonzero()[0].tolist())
            inside = inside if at < len(model.cards) - 1 else element("True")
            segments.append(element("Segment", inside, _scorecard(card, fields, deployment), id=name))
        segmentation = element("Segmentation", *segments, multipleModelMethod="selectFirst")
        body = element("MiningModel", fields.schema(), segmentation, functionName="regression")
    else:
        body = _scorecard(model.cards[""], fields, deployment)
    version = {} if deployment.version is None else {"modelVersion": deployment.version}
    header = element("Header", element("Application", name="risk-pipeline"), description=fields.description, **version)
    parts = [header, fields.dictionary(), element("TransformationDictionary", *fields.derived), body]
    document = element("PMML", *parts, xmlns="http://www.dmg.org/PMML-4_4", version="4.4")
    ElementTree.indent(document)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + NOT_IN_XML.sub(" ", ElementTree.tostring(document, "unicode"))


def _scorecard(card: Card, fields: Fields, deployment: Deployment) -> Element:
    codes, characteristics = card.reason_codes(deployment.reasons), []
    for characteristic in codes.characteristics:
        attributes = []
        for each in characteristic.attributes:
            tests = [_in_bins(fields.ready[n], card.bins.by_column[n].cuts, at) for n, at in each.when.items()]
            reason = codes.labels[each.label][1] if each.loss else NO_REASON
            attributes.append(element("Attribute", _joined("and", tests), partialScore=each.points, reasonCode=reason))
        facts = {"name": characteristic.name, "baselineScore": characteristic.reference}
        characteristics.append(element("Characteristic", *attributes, **facts))
    if not characteristics:  # a segment's card may be its base points alone
        always = element("Attribute", element("True"), partialScore=0, reasonCode=NO_REASON)
        characteristics.append(element("Characteristic", always, baselineScore=0))
    return element(
        "Scorecard",
        fields.schema(),
        element("Output", *_outputs(card, deployment.reasons.count, fields)),
        element("Characteristics", *characteristics),
        functionName="regression",
        initialScore=card.base_points,
        useReasonCodes="true",
        reasonCodeAlgorithm="pointsBelow" if card.safer > 0 else "pointsAbove",
        baselineMethod="other",
    )


def _outputs(card: Card, reasons: int, fields: Fields) -> Iterator[Element]:
    number, text = {"optype": "continuous", "dataType": "double"}, {"optype": "categorical", "dataType": "string"}
    scale, score = card.scale, fields.unused("score")
    yield element("OutputField", name=score, feature="predictedValue", **number)
    exponent = apply("/", apply("-", constant(scale.base), field(score)), constant(scale.slope))
    odds = apply("*", constant(scale.odds), apply("exp", exponent))
    probability = apply("/", constant(1), apply("+", constant(1), odds))
    yield element("OutputField", probability, name=fields.unused("probability"), feature="transformedValue", **number)
    for rank in range(1, reasons + 1):
        ranked = f"_ranked_{rank}"
        yield element("OutputField", name=ranked, feature="reasonCode", rank=rank, isFinalResult="false", **text)
        given = apply("if", apply("notEqual", field(ranked), constant(NO_REASON)), field(ranked))
        given = if_stated([field(ranked)], given)
        yield element("OutputField", given, name=fields.unused(f"reason_{rank}"), feature="transformedValue", **text)


def _in_bins(name: str, cuts: Cuts, bins: list[int]) -> Element:
    return _joined("or", [_in_bin(name, cuts, at) for at in bins])


def _in_bin(name: str, cuts: Cuts, at: int) -> Element:
    """The rule of `Cuts.index`."""

    def test(operator: str, value: float | str) -> Element:
        return element("SimplePredicate", field=name, operator=operator, value=value)

    if at == cuts.missing:
        return element("SimplePredicate", field=name, operator="isMissing")
    stated = element("SimplePredicate", field=name, operator="isNotMissing")
    if cuts.groups is not None:
        is_other = at == cuts.regular
        listed = spellings([each for group in cuts.groups for each in group] if is_other else cuts.groups[at])
        plain = [each for each in listed if not set(each) & set('"\\')]  # evaluators differ on escapes in an array
        array = element("Array", type="string")
        array.text = " ".join(f'"{each}"' for each in plain)
        among = element("SimpleSetPredicate", array, field=name, booleanOperator="isNotIn" if is_other else "isIn")
        tests = [test("notEqual" if is_other else "equal", each) for each in listed if each not in plain]
        return _joined("and" if is_other else "or", [among] * bool(plain) + tests or [stated])
    if at >= cuts.regular:
        return _joined("or", [test("equal", form) for form in cuts.special_forms[at - cuts.regular]])
    ends = [(-math.inf, -math.inf), *zip(cuts.edges, cuts.edge_twins, strict=True), (math.inf, math.inf)]
    (low, low_twin), (high, high_twin) = ends[at : at + 2]
    tests = [test("notEqual", form) for forms in cuts.special_forms for form in forms if low_twin <= form < high]
    if low > -math.inf:
        tests.append(_joined("or", [test("greaterOrEqual", low), *[test("equal", low_twin)] * (low_twin < low)]))
    if high < math.inf:
        tests += [test("lessThan", high), *[test("notEqual", high_twin)] * (high_twin < high)]
    return _joined("and", tests or [stated])


def _joined(operator: str, tests: list[Element]) -> Element:
    if len(tests) < 2:
        return tests[0] if tests else element("True")
    return element("CompoundPredicate", *tests, booleanOperator=operator)
