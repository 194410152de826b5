"""Templates, and the words and numbers that they show in each language."""

import functools
from importlib import resources
from typing import Any
from urllib.parse import urlencode

import jinja2
import yaml
from fastapi import Request
from fastapi.responses import HTMLResponse

from risk_pipeline.recipes.supply_chain.answers import Reading
from risk_pipeline.recipes.supply_chain.indicators import SUBJECTS, Language
from risk_pipeline.recipes.supply_chain.officer_view import OfficerView
from risk_pipeline.recipes.supply_chain.page.requests import language_of
from risk_pipeline.recipes.supply_chain.score_columns import known_indicators

WORDS = SUBJECTS | yaml.safe_load((resources.files(__package__) / "words.yaml").read_bytes())
MULTIPLES = ("price", "ratio", "recent_mean", "recent_max")
TONES = 5  # colours of levels, from the lowest risk


def number(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:,.0f}" if abs(value) >= 100 or value == round(value) else f"{value:.3g}"


def signed(points: int | None) -> str:
    return "" if points is None else f"{points:+d}".replace("-", "−") if points else "0"


def percent(share: float) -> str:
    return f"{share:.0%}" if 0.1 <= share <= 0.99 else f"{min(max(share, 0.001), 0.999):.1%}"


def value_of(reading: Reading) -> str:
    if reading.value is None or isinstance(reading.value, str):
        return reading.value or "–"
    if reading.topic in MULTIPLES:
        return f"{reading.value:,.2f}×"
    if reading.topic == "years_registered":
        return f"{reading.value:.1f}"
    return percent(reading.value) if reading.topic == "bad_rate" else number(reading.value)


def address(path: str, *given: Any, **query: Any) -> str:
    kept = {name: value for name, value in dict(*given, **query).items() if value is not None}
    return f"{path}?{urlencode(kept, doseq=True)}" if kept else path


@functools.cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= {each.__name__: each for each in (number, signed, percent, value_of)}
    templates.globals |= {"address": address, "cached": functools.cache}
    return templates


def _of_view(view: OfficerView, language: Language) -> dict[str, Any]:
    indicators, top = known_indicators(view.snapshot).values(), max(len(view.levels) - 1, 1)
    return {
        "reasons_in": view.snapshot.remember(
            ("reasons in", language),
            lambda: {each.reason("en"): each.reason(language) for each in indicators},
        ),
        "tones": {level: round(at * (TONES - 1) / top) for at, level in enumerate(view.levels)},
        "towards_risk": 1 if view.bundle.scale.higher_is == "riskier" else -1,
        "full_bar": 4 * view.bundle.scale.double,
    }


def render(request: Request, template: str, view: OfficerView | None, status: int = 200, **shown: Any) -> HTMLResponse:
    language = language_of(request)

    def say(key: str, **values: Any) -> str:
        """A user's own word, such as the name of a level, is left as it is."""
        return WORDS[key][language == "zh"].format(**values) if key in WORDS else key

    query = {name: value for name, value in request.query_params.items() if name != "lang"}
    shown |= {"say": say, "language": language, "path": request.url.path, "query": query, "view": view}
    page = _templates().get_template(f"{template}.html").render(shown | (_of_view(view, language) if view else {}))
    response = HTMLResponse(page, status)
    if "lang" in request.query_params:
        response.set_cookie("lang", language, max_age=365 * 86400, httponly=True)
    return response
