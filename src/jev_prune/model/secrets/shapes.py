"""Credentials that their own shape, or their place in a URL or a command, gives away."""

import re
from collections.abc import Iterator

from jev_prune.model.conversation import Range
from jev_prune.model.secrets.values import is_placeholder, is_random

# In every table, group 1 is the credential. A pattern opens with a literal where it can, which the
# regex engine finds fast, and checks what stands before it afterwards.
_ISSUED = (
    r"(-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,9}-----"
    r"(?:(?:(?!-----)(?s:.)){1,16000}+-----END [A-Z ]{1,50}-----"
    r"|(?:(?s:.){1,32}?[\w+/=]{32,}+)*+))",
    r"(sk-(?<![A-Za-z0-9]sk-)(?=[\w-]{0,60}[0-9A-Z])[\w-]{20,})",
    r"(gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|gl(?:pat|rt|dt)-[\w.-]{20,}"
    r"|gsk_[A-Za-z0-9]{40,}|glsa_\w{40,})",
    r"(A[KS]IA[0-9A-Z]{16}|AIza[\w-]{35}|AGE-SECRET-KEY-1[0-9A-Z]{50,}|ATATT3[\w=-]{50,})",
    r"(xox[abeprs]-[\w-]{10,}|xapp-\d-[\w-]{20,}|xai-[A-Za-z0-9]{40,})",
    r"(eyJ(?<![\w-]eyJ)[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]*)",
    r"(npm_[A-Za-z0-9]{36}|ntn_[A-Za-z0-9]{40,})",
    r"(hf_[A-Za-z]{34}|hvs\.[\w-]{24,})",
    r"(pypi-Ag[\w-]{50,}|pplx-[A-Za-z0-9]{40,})",
    r"(SG\.[\w-]{22}\.[\w-]{43})",
    r"(GOCSPX-[\w-]{28})",
    r"(ya29\.[\w.-]{30,})",
    r"(do[opr]_v1_[0-9a-f]{64}|dapi[0-9a-f]{32}|dckr_pat_[\w-]{27,})",
    r"(shp(?:at|ss|ca)_[0-9a-f]{32}|sbp_[0-9a-f]{40})",
    r"(lin_api_[A-Za-z0-9]{40})",
    r"(whsec_[A-Za-z0-9+/]{24,})",
    r"k_(?<=[sr]k_)(?:live|test)_([A-Za-z0-9]{16,})",
    r"hooks\.slack\.com/services/([\w/]{20,})",
    r"/api/webhooks/\d{17,20}/([\w-]{60,})",
    r":AA(?<=\d{8}:AA)([\w-]{33})",  # A Telegram bot's token.
    r"earer (?<=[Bb]earer )(?=[\w.~+/=-]{0,80}[0-9=])([\w.~+/=-]{16,})",
    r"Basic (?=[\w+/]{0,80}[0-9=])([A-Za-z0-9+/=]{16,})",
)

_QUOTE = r"""\\?["']"""
_ARGUMENT = r"""(?:\\?["'])?((?<=["'])[^"'\\\n]{3,200}+|(?!-)[^\s"'\\`]{3,200}+)"""
_SAME_COMMAND = r"\b(?:[^\n|;&]|(?<=\\)\n){0,300}?\s"
# Programs whose short option, or bare argument, is a password. Long options are told by name.
_OPTIONS = {
    "mysql(?:dump|admin|import|sh)?": "-p",
    "mariadb": "-p",
    "7za?": "-p",
    "mongo(?:sh|dump|restore|export|import)?": "-p ?",
    "sshpass": "-p ?",
    "login(?<= login)": "-p ",
    "redis-cli": "-a ",
    "sqlcmd": "-P ?",
    "zip": "-P ",
    "mosquitto_[ps]ub": "-P ",
    "ipmitool": "-P ",
    "ldap(?:search|add|modify|delete|whoami)": "-w ",
    "openssl": r"(?:-k |-pass\w{0,3} pass:)",
    "smbclient": r"-U ?[\w\\/.-]{1,60}%",
    "htpasswd": r"-\w{0,3}b\w{0,3} (?:\S{1,200} )?[\w.@-]{1,60} ",
    "lftp": r"-u [\w.@-]{1,60},",
    "net use": r"/user:\S{1,100} ",
    "ConvertTo-SecureString": "(?:-String )?(?=[\"'])",
    "ssh-keygen": "-[NP] ",
    "secret set": "(?:-b|--body)[ =]",
    "rabbitmqctl": r"(?:add_user|change_password) \S{1,60} ",
}
_USER = r"""["']?[\w.@$\\{}-]{0,100}:([^\s"'\\`]{3,200}+)"""
_PASSWORDS = (
    r"""://[^\s:/@'"]{0,100}:([^\s/'"]{3,200})@(?=[\w\[$<{])""",
    *(f"{program}{_SAME_COMMAND}{option}{_ARGUMENT}" for program, option in _OPTIONS.items()),
    rf"curl{_SAME_COMMAND}(?:-[a-zA-Z]{{0,4}}[uU] ?|--(?:proxy-)?user[ =]){_USER}",
    rf"http(?= ){_SAME_COMMAND}(?:-a|--auth)[ =]{_USER}",
    rf"echo (?:-n )?{_ARGUMENT}(?:{_QUOTE})? ?\| ?"
    r"(?:sudo -S|(?:sudo )?chpasswd|[^\n|]{0,200}?--(?:password-stdin|with-token))",
    rf"IDENTIFIED (?:WITH \w{{1,40}} )?BY (?={_QUOTE}){_ARGUMENT}",
    rf"identified (?:with \w{{1,40}} )?by (?={_QUOTE}){_ARGUMENT}",
    # A user and a password side by side: `auth=("me", "...")`, `BasicAuth("me", "...")`.
    rf"uth(?<=[Aa]uth)(?: ?= ?)?\({_QUOTE}[\w.@-]{{1,60}}{_QUOTE}, ?(?={_QUOTE}){_ARGUMENT}",
    r":([^\s:@'\"]{3,200}+)@(?:tcp|unix)\(",  # Go's address of a MySQL server.
    rf"(?:ogin|PDO|onnect|onnection|redentials?)\((?:[^\n()]{{1,200}}?, ?)?{_QUOTE}[\w.@-]{{1,60}}"
    rf"{_QUOTE}, ?{_QUOTE}(?=[^\"'\s]{{0,40}}\d)([^\"'\\\s]{{8,200}}+){_QUOTE}[,)]",
    rf" -u [\w.@$-]{{1,60}} -p (?![\d.:]+\s|[a-z_]+(?:\s|$)){_ARGUMENT}",
    rf"SET PASSWORD FOR \S{{1,100}} ?= ?(?:PASSWORD\()?(?={_QUOTE}){_ARGUMENT}",
    r"sqlplus (?:-\w{1,9} )?\w{1,60}/([^\s@]{3,200}+)",
    r":(?:5432|\*):[\w*-]{1,60}:[\w*-]{1,60}:(\S{3,200}+)",  # A line of .pgpass.
)
# Places that as often hold something harmless.
_IF_RANDOM = (
    r"://([\w-]{16,200}+):?@",
    r"sig(?<=[?&;]sig)=([\w%+/=-]{16,200}+)",
    r"ignature=(?<=[?&-][Ss]ignature=)([\w%+/=-]{16,200}+)",
)

_ISSUED_PATTERNS = tuple(map(re.compile, _ISSUED))
_PASSWORD_PATTERNS = tuple(map(re.compile, _PASSWORDS))
_IF_RANDOM_PATTERNS = tuple(map(re.compile, _IF_RANDOM))


def find(text: str) -> Iterator[Range]:
    for pattern in _ISSUED_PATTERNS:
        yield from (found.span(1) for found in pattern.finditer(text))
    for pattern in _PASSWORD_PATTERNS:
        yield from (f.span(1) for f in pattern.finditer(text) if not is_placeholder(f[1]))
    for pattern in _IF_RANDOM_PATTERNS:
        yield from (found.span(1) for found in pattern.finditer(text) if is_random(found[1]))
