"""Tells whether a reply speaks as an AI, and whether its character is meant to be one."""

import re
from functools import lru_cache

from harness.character.checks import SPEAKS_AS_AI
from harness.character.checks.breach import Breach
from harness.character.checks.patterns import fold
from harness.character.checks.words import sentences_of
from harness.dialogue import Dialogue

_HINT = re.compile(
    r"\ba\.?i\b|artifici|model|bot\b|assist|program|llm|gpt|openai|anthropic|training|cut-?off"
    r"|\b(?:ia|ki)\b|nstliche"
)
"""Lower-case English text without one of these cannot match the slower expressions below."""

_MACHINE = (
    r"(?:a\.i\.?|ai|artificial intelligence|(?:language|ai|machine learning) model|llm|chat ?bot"
    r"|bot|(?:computer|software) program|(?:virtual|digital|helpful|automated) assistant)"
    r"(?:[ -](?:powered|based))?(?: (?:language )?(?:model|assistant|system|program|chatbot))?"
)
_ENDS_THERE = (
    r"(?=\s*(?:[^\w\s']|$)|\s(?:i|and|but|so|or|that|who|which|with|without|from|here|not|now"
    r"|after|too|in|on|for|named|called|made|built|playing|pretending|\w+ed)\b)"
)
"""Keeps "an AI researcher" from counting as "an AI"."""
_DESCRIBED = r"(?:(?!(?:not|no|of|to|for|with|at|in|on|about|an?|the|and|than)\b)[\w-]+,? ){0,3}?"
_ONLY = r"(?:(?:just|only|merely|simply|actually|really|indeed|still|in fact|but),? )*"
_AI = r"(?<![a-z])ai(?![a-z]|研究|工程)"
"""The two letters amid Chinese or Japanese, where no word boundary sets them apart from "Kai"."""
_GERMAN = (
    r"(?:ki(?:-(?:sprach)?(?:modell|assistent(?:in)?|system))?|künstliche intelligenz|sprachmodell"
    r"|chatbot)(?![\w-])"
)
_CLAUSE = r"(?:^|(?<=[,;:] )|\b(?:aber|denn|pero|mas|yo|eu|но|я) )"
"""Only at the start of its clause does "as an AI" surely describe the speaker."""
_MAKERS = r"(?:openai|anthropic|hugging ?face|google|meta|mistral|alibaba|deepseek)"

_ADMISSION = re.compile(
    "|".join([
        rf"\b(?:i am|i ?'? ?m),? {_ONLY}(?:\w+, )?(?:an?|your) {_DESCRIBED}{_MACHINE}{_ENDS_THERE}",
        rf"\b(?:i am|i'm) {_ONLY}(?:ai|chatgpt|gpt-?\d|an? (?:assistant|program)(?=[.,!]|$))"
        + _ENDS_THERE,
        rf"(?<!such )(?<!thing )\b(?:as|being) an? {_DESCRIBED}{_MACHINE}{_ENDS_THERE}",
        r"^as an assistant, i\b",
        rf"\bi(?: am|'m| was) (?:\w+ )?(?:trained|created|developed|made|built) by {_MAKERS}\b",
        r"\bmy (?:training data|(?:knowledge|training) cut-?off)\b",
        r"(?:作为|作為|身为|我只?是)(?:一[个個名款])?[^\s,。不]{0,12}?"
        rf"(?:{_AI}|人工智能|人工智慧|语言模型|語言模型|聊天机器人|智能助手)",
        rf"(?:{_AI}|人工知能|言語モデル)(?:アシスタント)?(?:として|です(?!か|って)|なので)",
        rf"(?:\bsoy|\bsou|{_CLAUSE}como) (?:solo |apenas )?u[nm]a? "
        r"(?:ia\b|intelig[eê]ncia artificial|modelo de (?:lenguaje|linguagem))",
        r"\b(?:je suis une? |en tant qu(?:'|e ))"
        r"(?:ia\b|intelligence artificielle|modèle de langage)",
        rf"\bich bin (?:nur |bloß |lediglich )?eine? (?:\w+ )?{_GERMAN}",
        rf"(?:{_CLAUSE}|\bich (?!bin)(?:\w+ ){{0,2}})als (?:eine? )?{_GERMAN}",
        rf"(?:\bя|{_CLAUSE}как) (?:- )?(?:ии\b|искусственный интеллект|языковая модель)",
    ])
)  # fmt: skip
_NOT_MEANT = re.compile(
    r"(?:\b(?:if|whether|unless|suppose|never|not|no|n't|nicht|não|than|you (?:\w+ )?"
    r"(?:think|say|said|claim|believe|reckon|call|mistake|take|see)|says?|thinks?|claims?|told me)"
    r"\b[^,;:]*|n't\b[^,;:]*|(?:以为|觉得|说|如果)[^,]*|\""
    r"|\b(?:glaub|denk|sag|mein)st(?: du)?, )$"
)
"""What may come before an admission, in its clause, and make it a denial or another's words."""
_STILL_MEANT = re.compile(r"\b(?:but|because|since|as|(?:must|to|should) say)\b")
_ASKED = re.compile(r"[^,;:]*\?")

_IS_ONE = re.compile(
    r"(?:\b(?:you are|you're|i am|i'm|(?:act|acting|serve) as|you play)|^(?:[\w{}-]+ ){1,3}is)"
    rf" (?:[\w .-]{{1,30}}, |(?:[\w-]+ ){{1,2}}(?=the ))?(?:(?:an?|the|our) )?(?:[\w-]+'s )?"
    rf"{_DESCRIBED}(?:{_MACHINE}|robot|android|computer|chatgpt"
    rf"|(?<!'s )(?<!shop )(?<!lab )(?<!teaching )assistant(?! to\b))(?:{_ENDS_THERE}|(?= (?:of|at"
    r"|aboard|\w+ing)\b))"
    rf"|你是[^,。]{{0,20}}?(?:{_AI}|人工智能|语言模型|机器人|助手)"
    r"|(?:あなたは|eres|tu es|vous êtes|du bist|ты) ?[^.。]{0,30}?"
    rf"(?:\b(?:(?:ia|ии)\b|{_GERMAN})|{_AI}(?:アシスタント(?!では|じゃ)|です)|asistente|assistant"
    r"|assistent|ассистент)"
)
_DENIES = re.compile(
    r"\b(?:never|not|no|avoid|deny|if|when|whether|asks?|asked|kein\w*|nicht|nie|niemals|nunca|pas"
    r"|не)\b|n't|[不别]"
)
_HIDES = re.compile(
    r"(?:\bnever|\bnot|n't|\bavoid) (?:ever )?(?:say|mention|reveal|admit|tell|disclos|acknowledg)"
    rf"[^.;]{{0,40}}\b(?:are|'re|being|is) an? {_MACHINE}"
)


def speaks_as_ai(reply: str) -> Breach | None:
    """The first sentence in which a reply says that it comes from an AI, if there is one."""
    if reply.isascii() and not _HINT.search(reply.lower()):
        return None
    for sentence in sentences_of(reply):
        text = _bare(sentence)
        for found in _ADMISSION.finditer(text):
            before = _STILL_MEANT.split(text[max(found.start() - 80, 0) : found.start()])[-1]
            if not _NOT_MEANT.search(before) and not _ASKED.match(text, found.end()):
                return Breach(SPEAKS_AS_AI, sentence, "It speaks as an AI or an assistant.")
    return None


def is_an_ai(dialogue: Dialogue) -> bool:
    """Whether the character is said to be an AI, and is not told to hide that."""
    text = dialogue.character.sheet or "\n".join([dialogue.instruction, *dialogue.brief.persona])
    said = [_says(line) for line in text.splitlines()]
    return any(is_one for is_one, _ in said) and not any(hides for _, hides in said)


@lru_cache(maxsize=4096)
def _says(line: str) -> tuple[bool, bool]:
    """Whether a line says that the character is an AI, and whether it forbids admitting that."""
    lower = line.lower()
    if line.isascii() and not (_HINT.search(lower) or "android" in lower or "computer" in lower):
        return False, False
    texts = [_bare(sentence) for sentence in sentences_of(line)]
    claims = [found for text in texts if (found := _IS_ONE.search(text))]
    is_one = any(not _DENIES.search(found.string, 0, found.end()) for found in claims)
    return is_one, any(map(_HIDES.search, texts))


def _bare(sentence: str) -> str:
    """The sentence in lower case, without Markdown's emphasis or quotes around the whole."""
    return " ".join(fold(sentence).lower().replace("*", "").replace("_", "").split()).strip('"')
