"""How each format of a board begins, so that an export replaces nothing but an earlier one."""

from harness.util.atomic import FileKind

_RANKING = r"[\d,]+ dialogues, [\d,]+ turns: [^\n]* intervals\. Ranked by "

_PAGE = FileKind(
    "a leaderboard's page",
    r'<!doctype html>.*(?:<meta name="generator" content="dialogue-harness leaderboard">'
    r'|<p class="eyebrow">Dialogue leaderboard</p>)',
)

KINDS = {
    ".html": _PAGE,
    ".htm": _PAGE,
    ".csv": FileKind(
        "a leaderboard in CSV", r'"table","task","source","model","data","dialogues","turns",'
    ),
    ".md": FileKind("a leaderboard in Markdown", rf"# [^\n]*\s+## [^\n]*\s+{_RANKING}"),
    ".tex": FileKind(
        "a leaderboard in LaTeX",
        rf"% Needs \\usepackage\{{booktabs\}}\s+\\begin\{{table\*\}}\s[^\n]*\s+[^\n]*\s*"
        rf"\\caption\{{[^\n]*{_RANKING}",
    ),
    ".json": FileKind(
        "a leaderboard in JSON",
        r'\{\s*"format": \d+,\s*"title": [^\n]*\s+"created": [^\n]*\s+"version": [^\n]*\s+"tables"',
    ),
}
