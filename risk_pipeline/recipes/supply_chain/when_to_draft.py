"""When `init` drafts this recipe: for dated rows with a customs declaration's parties, whose roles only names tell."""

from risk_pipeline.draft.column_guesses import may_be_code
from risk_pipeline.draft.name_hints import COUNT, named
from risk_pipeline.draft.suggestion import Clues, Suggestion

ROLES = {
    "owner": r"\b(importer|owner|consignee)\b|货主|收货人|수입자",
    "declarant": r"\b(declarant|broker)\b|申报单位|신고인",
    "operator": r"\b(operator|courier|carrier)\b|经营单位|특송업체",
    "overseas": r"\b(seller|exporter|overseas|consignor)\b|境外|해외거래처",
    "commodity": r"\b(hs|commodity|tariff)\b|商品编",
}


def suggested(clues: Clues) -> Suggestion:
    rows, entities = clues.rows, {}
    for role, pattern in ROLES.items():
        codes = (name for name in named(rows, pattern, but=COUNT) if may_be_code(rows[name]))
        if name := next((name for name in codes if 10 <= rows[name].nunique() <= 0.95 * rows[name].count()), None):
            entities[role] = [name]
    suits = clues.has_time and len(entities) >= 3 and "commodity" in entities
    return Suggestion(5 if suits else -2, entities=entities, searches=False)
