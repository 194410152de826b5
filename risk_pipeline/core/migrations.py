"""All that is known of earlier stored formats. Files are converted as they are read, and never rewritten."""

import re


def tag_of_format_1(path: str) -> str:
    """Format 1 named a class as `module:ClassName`. Its tag is `class_name`, but for the one name used twice."""
    if path == "models.shared.boosting:Trees":
        return "xgboost_trees"
    return re.sub(r"(?<!^)([A-Z])", r"_\1", path.partition(":")[2]).lower()
