"""Functions that expressions may use beside DuckDB's own, each as DuckDB's SQL."""

_OCTET = "cast(split_part(ip, '.', {}) as bigint)"

FUNCTIONS = {
    "days_between(earlier, later)": "(epoch(later) - epoch(earlier)) / 86400",
    "distance_km(lat1, lon1, lat2, lon2)": (
        "12742 * asin(sqrt(pow(sin(radians(lat2 - lat1) / 2), 2) * (1 - 1e-15)"
        " + cos(radians(lat1)) * cos(radians(lat2)) * pow(sin(radians(lon2 - lon1) / 2), 2) * (1 - 1e-15)))"
    ),
    "email_domain(address)": "nullif(lower(trim(split_part(address, '@', 2))), '')",
    # Without dots and +tags, under which one mailbox can sign up many times.
    "email_name(address)": "replace(split_part(split_part(lower(trim(address)), '@', 1), '+', 1), '.', '')",
    "ip_prefix(ip, parts)": "array_to_string(regexp_split_to_array(lower(trim(ip)), '[.:]')[1:parts], '.')",
    "ip_number(ip)": (
        r"case when regexp_full_match(ip, '\d{1,3}(\.\d{1,3}){3}') then "
        + " + ".join(f"{_OCTET.format(part)} * {256 ** (4 - part)}" for part in (1, 2, 3, 4))
        + " end"
    ),
}
