import csv
import io
from typing import Any

import httpx
from bs4 import BeautifulSoup
from skillbox import Context

SKILL_DEFINITION = {
    "name": "tables_to_csv",
    "description": "Fetches a web page and returns each of its tables as a CSV file.",
    "input_schema": {"type": "object", "properties": {"url": {"type": "string"}}, "required": ["url"]},
    "dependencies": ["httpx", "beautifulsoup4"],
}


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    is_number = cell.lstrip("+-").replace(",", "").replace(".", "").rstrip("%").isdigit()
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@")) and not is_number else cell


async def execute(inp: dict[str, Any], context: Context) -> str:
    async with httpx.AsyncClient(follow_redirects=True, timeout=20) as client:
        response = await client.get(inp["url"])
    response.raise_for_status()
    summary = []
    page = BeautifulSoup(response.content, "html.parser", from_encoding=response.charset_encoding)
    for number, table in enumerate(page.find_all("table"), 1):
        rows = [
            [as_text(cell.get_text(" ", strip=True)) for cell in row.find_all(["th", "td"], recursive=False)]
            for row in table.find_all("tr")
            if row.find_parent("table") is table
        ]
        if rows:
            text = io.StringIO()
            csv.writer(text).writerows(rows)
            await context.post_file(text.getvalue().encode(), f"table-{number}.csv")
            summary.append(f"table-{number}.csv: {len(rows)} rows, starting {', '.join(rows[0])}")
    return "\n".join(summary) or "The page has no tables."
