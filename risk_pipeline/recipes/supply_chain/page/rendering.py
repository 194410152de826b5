"""Templates, and the words and numbers that they show in each language."""

import functools
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse

from risk_pipeline.recipes.supply_chain.indicators import SUBJECTS, Language, read_words
from risk_pipeline.recipes.supply_chain.officer_view import OfficerView
from risk_pipeline.recipes.supply_chain.page.requests import language_of
from risk_pipeline.recipes.supply_chain.questions import Refusal
from risk_pipeline.recipes.supply_chain.spellings import bare

WORDS = SUBJECTS | read_words(Path(__file__).with_name("words.yaml"))
MULTIPLES = ("price", "ratio", "recent_mean", "recent_max")
MOST_EXPORTED = 100_000
TONES = 5  # colours of levels, from the lowest risk


def number(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:,.0f}" if abs(value) >= 100 or value == round(value) else f"{value:.3g}"


def signed(points: int | None) -> str:
    return "" if points is None else f"{points:+d}".replace("-", "−") if points else "0"


def percent(share: float) -> str:
    return f"{share:.0%}" if 0.1 <= share <= 0.99 else f"{min(max(share, 0.001), 0.999):.1%}"


def written(value: float | str | None, topic: str | None = None) -> str:
    if value is None or isinstance(value, str):
        return value or "–"
    if topic in MULTIPLES:
        return f"{value:,.2f}×"
    if topic == "years_registered":
        return f"{value:.1f}"
    return percent(value) if topic == "bad_rate" else number(value)


def said(language: Language, key: str, /, **values: Any) -> str:
    """A user's own word, such as the name of a level, is left as it is."""
    return WORDS[key][language == "zh"].format(**values) if key in WORDS else key


def reasons_of(view: OfficerView, row: dict[str, Any], language: Language) -> list[str]:
    """A ranked row's reasons. A listing comes first, since it sets the level."""
    roles = [role for role in view.roles if row.get(f"{role}_listed")]
    who = [said(language, "the_role", role=view.wording(language).name(role)) for role in roles]
    listed = [said(language, "is_listed", who=each) for each in who or [said(language, "the_firm")] * row["listed"]]
    return listed + [
        view.translated(text, language) for name, text in row.items() if name.startswith("reason_") and text
    ]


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
    templates.filters |= {each.__name__: each for each in (number, signed, percent, written)}
    templates.filters["apply"] = lambda value, function: function(value)
    templates.globals |= {"address": address, "bare": bare, "cached": functools.cache, "most_exported": MOST_EXPORTED}
    return templates


def _of_view(view: OfficerView, language: Language) -> dict[str, Any]:
    top = max(len(view.levels) - 1, 1)
    return {
        "reasons_of": functools.partial(reasons_of, view, language=language),
        "name_of": view.wording(language).name,
        "tones": {level: round(at * (TONES - 1) / top) for at, level in enumerate(view.levels)},
        "full_bar": 4 * view.bundle.scale.double,
    }


def render(
    request: Request, template: str, view: OfficerView | None, status: int = 200, /, **shown: Any
) -> HTMLResponse:
    language, given = language_of(request), request.query_params
    # A name that is given several times, as an officer's corrections are, keeps all its values.
    query = {name: every if len(every := given.getlist(name)) > 1 else every[0] for name in given if name != "lang"}
    shown |= {"say": functools.partial(said, language), "language": language, "path": request.url.path}
    shown |= {"query": query, "form": given, "view": view} | (_of_view(view, language) if view else {})
    response = HTMLResponse(_templates().get_template(f"{template}.html").render(shown), status)
    if "lang" in given:
        response.set_cookie("lang", language, max_age=365 * 86400, httponly=True)
    return response


def explained(error: Exception, text: str, language: Language, view: OfficerView | None = None) -> str:
    """An error in the officer's language. What has no translation follows a sentence that has one."""
    if not isinstance(error, Refusal):
        return text if language == "en" else said(language, "in_english", text=text)
    named = {"column": view.wording(language).name(error.values["column"])} if view and "column" in error.values else {}
    return said(language, error.key, **error.values | named)


def problem_page(request: Request, status: int, text: str, error: Exception) -> HTMLResponse:
    return render(request, "problem", None, status, text=explained(error, text, language_of(request)), code=status)
