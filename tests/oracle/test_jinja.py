"""The template interpreter against Jinja2, as transformers sets it up."""

import datetime
import itertools
import json
import random
import re
import subprocess
import warnings

import pytest
from driver import BUILD
from transformers.utils.chat_template_utils import _compile_jinja_template

NOW = datetime.datetime(2025, 3, 7, 14, 5, 9)
VARIABLES = {
    "s": " Hello, wörld \n",
    "n": 7,
    "xs": [3, 1, 2],
    "d": {"b": 1, "a": [None, True, 1.5], "items": "x", "pop": "y"},
    "people": [{"name": "bo", "age": 30}, {"name": "Al", "age": 4, "pet": {"kind": "cat"}}, {"name": "Cy", "age": 30}],
}


@pytest.fixture(scope="module")
def render():
    """render(template, quoted, trusted) is the driver's answer. A crash, or a sanitizer's report, fails the test."""
    with subprocess.Popen([BUILD / "tarn_render_template"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def ask(template, quoted=None, trusted=None, **more):
            now = int(NOW.replace(tzinfo=datetime.timezone.utc).timestamp())
            request = {"template": template, "quoted": quoted or {}, "trusted": trusted or {}, "now": now} | more
            process.stdin.write(json.dumps(request).encode() + b"\n")
            process.stdin.flush()
            return json.loads(process.stdout.readline())

        yield ask
    assert process.returncode == 0


def oracle(template, variables):
    """None if Jinja2 raises."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _compile_jinja_template(template).render(
                **variables, strftime_now=lambda format: NOW.strftime(format)
            )
    except Exception:
        return None


def lines(table):
    return table.strip().splitlines()


EXPRESSIONS = r"""
1_000, 0x1F, 0o17, 0b11, 1.5e3, 1e16, 1e15, 1e-5, 0.0001, -0.0, 0.1 + 0.2, true, False, None
'a' "b" '\n\t\\\'\"\x41\101\u00e9\U0001F600\q\0', "it's", '\x7f\xa0\u200b é'
(), (1,), (1, 2,), [], [1, [2],], {}, {'a': {'b': 1}, 2: none, 'a': 3}, [u]
1 + 2 * 3 ** 2, 2 ** 3 ** 2, -2 ** 2, 7 // -2, -7 % 3, 7 / 2, 2 ** -1, 7.5 // 2, -7.5 % 2, true + true, +true
1 ~ 2 * 3 ~ u, 'ab' * 2, 2 * [1], xs + [4], (1,) + (2,), -xs[0] | abs, not 1 == 2, not not u
1 < 2 < 3, 3 > 2 > 2, 1 == 1.0, [1, 2] < [1, 3], 'a' < 'b', 'a' in d, 4 not in xs, 'ell' in s, 1 in u, u == u
0 or 'a', 1 and [], u or none, 'a' if n else 'b', 'a' if not n, 1 if 0 else 2 if 0 else 3
s[1], s[-3], s[99], s[2:5], s[::-1], s[-4::-2], xs[1:], xs[:-1], xs[::2], xs[none:9], xs.0, people.1.pet.kind
d.b, d['items'], d.nothing, d.pop is defined, d['pop'], d.get('b'), d.get('z'), d.get('z', 1), n.x, none.x
d.keys() | list, d.values() | list, d.items() | list, d.copy(), xs.index(1), xs.count(2), xs.append is defined
s.strip(), s.lstrip(' H'), s.rstrip(), s.split(), s.split('l'), s.split(none, 1), s.rsplit('l', 1), s.rsplit(maxsplit=1)
s.partition('l'), s.rpartition('l'), s.partition('?'), s.rpartition('?'), 'a\r\nb\n\nc\u2028'.splitlines(true)
s.startswith((' H', 'x')), s.endswith('\n'), s.startswith('e', 2), s.find('l'), s.rfind('l', 0, -5), s.count('l')
s.replace('l', 'L', 2), 'ab'.replace('', '-'), s.removeprefix(' '), s.removesuffix('x'), '-'.join(d), s.index('H')
'Straße ǆ ﬁ'.upper(), 'İ ΟΔΟΣ Σ'.lower(), "they're ßo-so".title(), 'ǆA'.capitalize(), "it's a-b (c" | title
'a'.center(4), 'ab'.center(5, '*'), 'a'.ljust(3), 'a'.rjust(3), '-1'.zfill(4), '12'.isdigit(), 'é1'.isalnum()
'%s %r %5d|%-5s|%05.1f %+d %x %% %.2s %e %g' % ('a', 'b', 3, 'c', 2.55, 4, 255, 'xyz', 1234.5, 1e-7), '%(b)s' % d
'{} {}'.format(1, xs), '{1}{0}{{}}'.format('a', 'b'), '{x!r:>6}|{y:*^7.2f}|{z:,}|{z:08d}'.format(x='a', y=1, z=1234)
'%s-%s' | format(1, 2), '%(a)s' | format(a=1), 'a\n\nb\n' | indent, 'a\n\nb' | indent('>', true, true), s | center(20)
u | default(1), '' | default(1), '' | d(1, true), none | default(1), u | length, u | list, u | string, u | items | list
'12' | int, ' -1.9 ' | int, 'x' | int(3), 'ff' | int(base=16), 2.7 | int, none | int, '1e3' | float, 'x' | float
2.5 | round, 2.675 | round(2), 2.1 | round(0, 'ceil'), 3 | round, xs | sum, people | sum('age', 1), -1.5 | abs
xs | first, xs | last, [] | first, d | first, xs | min, people | max(attribute='age'), xs | reverse | list, s | reverse
xs | sort, people | sort(attribute='name'), people | sort(true, attribute='age'), d | dictsort, 'aAb' | unique | list
people | map(attribute='pet.kind', default='-') | join(','), xs | map('string') | list, people | join('/', 'name')
people | selectattr('age', 'equalto', 30) | list, people | rejectattr('pet') | list, xs | select('>', 1) | list
xs | reject('odd') | list, none | select | list, 1 if [] | select else 0, range(5) | batch(2, 0) | list
s | trim, s | trim(' \nH'), s | upper, s | capitalize, s | replace('l', 1), s | wordcount, (s * 3) | truncate(20)
'<a>' | e, '<' + '<' | safe, '"' ~ '<' | safe, '&' | safe + '&', 'a' | safe is escaped
d | tojson, d | tojson(indent=2), d | tojson(sort_keys=true, separators=(',', ':')), [[], {}] | tojson(indent='\t')
'é😀"\\\n\x01\x7f<' | tojson, 'é😀\x7f' | tojson(ensure_ascii=true), {1: 2, none: (1.0,)} | tojson
xs | tojson(indent=0)
n is odd, n is divisibleby 7, n is not even, n is in xs, n is sameas 7, 1 is sameas true, 'a' is lower, 'e' is filter
u is iterable, u is sequence, d is sequence, n is iterable, true is number, true is integer, d is mapping, u is none
range(3) | list, range(5, 0, -2) | list, range(9)[2:4] | list, dict(a=1), dict(d, b=2), dict([(1, 2)]), namespace(a=1)
strftime_now('%d %b %Y, %-d %B %H:%M:%S %A %j %% %Z'), range(*[1, 3]) | list, dict(**{'a': 1})
"""

STATEMENTS = [
    "a\n  {% if true %}\n b\n  {% endif %}\n c \n",
    "a \n {%- if true -%} \n b {{- 1 -}} c\n {%+ endif +%}\n d\n\n",
    "  {# a #}\n  {#- b -#}  c\n\t{#+ d +#}\n {{ 1 }}\n {% if 1 %} {% endif %}\n {% if 1 %}\u00a0x{% endif %}",
    "a\r\nb\rc{{ 'd\r\ne' }}{{ 'f\\\ng' }}\r\n",
    " {% raw %}\n{{ a }} {% if %}\n  {% endraw %}\nb {%- raw -%} c {%- endraw -%} d { } %} {",
    "{{ {'a': {'b': 1}} }}{{ '}}' }}{% print 1 %}",
    *lines("""
{% if n < 0 %}a{% elif n < 9: %}b{% else %}c{% endif %}{% if false %}{{ 1 | nonesuch }}{% endif %}
{% for x in xs %}{{ loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, loop.last }}{% endfor %}
{% for x in xs if x > 1 %}{{ loop.length, loop.previtem, loop['nextitem'], loop.cycle('a', 'b') }}{% endfor %}
{% for k, v in d.items() %}{{ k }}={{ v }}{% endfor %}{% for a, (b, c) in [(1, 'xy')] %}{{ c }}{% endfor %}
{% for x in u %}a{% else %}b{% endfor %}{% for x in xs %}{% break %}{% else %}c{% endfor %}
{% for x in xs %}{% if x == 3 %}{% continue %}{% elif x == 2 %}{% break %}{% endif %}{{ x }}{% endfor %}
{% for x in [1, [2, [3]]] recursive %}{{ loop(x) if x is iterable else (x, loop.depth) }}{% endfor %}
{% set ns = namespace(on=true) %}{% for x in xs if ns.on %}{{ x }}{% set ns.on = false %}{% endfor %}
{% for x in xs %}{{ n }}{% set n = x %}{{ n }}{% for y in xs %}{{ loop.index }}{% endfor %}{% endfor %}{{ n, x }}
{% set a, b = 1, 2 %}{% if true %}{% set c = a + b %}{% endif %}{% with a = 5, e = a %}{{ a, e }}{% endwith %}{{ a, c }}
{% set a | upper | replace('A', '-') %}ab{% set n = 1 %}{% endset %}{{ a, n }}{% filter trim %} c {% endfilter %}
{% set a = 'x' + 'y' %}{% set b = a + '1' %}{% set c = a + '2' %}{{ a, b, c, b + b }}
{% set g = xs | select %}{{ g | first, g | list, g | list }}
{% macro f(a, b=a + 1) %}{{ a, b, later }}{% endmacro %}{% set later = 1 %}{{ f(1) }}{{ f(b=1, a=2) }}
{% macro f(k) %}{{ k }}{{ f(k - 1) if k }}{{ x }}{% endmacro %}{% for x in xs %}{{ f(40) | length }}{% endfor %}
{% macro f(a) %}{{ a, varargs, kwargs }}{% endmacro %}{{ f(1, 2, b=3) }}{{ f() }}
{% macro f(a) %}<{{ caller(a) }}>{% endmacro %}{% for x in xs %}{% call(y) f(2) %}{{ x * y }}{% endcall %}{% endfor %}
{% generation %}{% set n = 1 %}{{ n }}{% endgeneration %}{{ n }}
{% set ns = namespace() %}{% set ns.self = [ns] %}{% macro f() %}{{ f }}{% endmacro %}{% set ns.f = f %}
"""),
]

FAULTS = lines(r"""
{{ u.a }} ¦ {{ u[0] }} ¦ {{ u + 1 }} ¦ {{ u() }} ¦ {{ u | tojson }} ¦ {{ u | int }} ¦ {{ u < 1 }} ¦ {{ u in s }}
{{ s + 1 }} ¦ {{ s + xs }} ¦ {{ n / 0 }} ¦ {{ n | length }} ¦ {{ xs | select | length }} ¦ {{ xs[::0] }} ¦ {{ {xs: 1} }}
{{ xs.append(1) }} ¦ {{ d.update({}) }} ¦ {{ s.split('') }} ¦ {{ '%s' % (1, 2) }} ¦ {{ '{} {}'.format(1) }}
{{ s | trim(x=1) }} ¦ {{ s | nonesuch }} ¦ {{ s is nonesuch }} ¦ {{ range(100001) }} ¦ {{ d.keys() | tojson }}
{% for x in none %}{% endfor %} ¦ {% set a, b = xs %} ¦ {% set d.a = 1 %} ¦ {% macro f() %}{% endmacro %}{{ f(1) }}
{{ ¦ {{ }} ¦ {{ 1 + }} ¦ {{ 'a }} ¦ {{ (1 }} ¦ {{ 1) }} ¦ {{ $ }} ¦ {{ '\x1' }} ¦ {# a ¦ {% raw %}a ¦ {% if 1 %} ¦ {% %}
{% endif %} ¦ {% break %} ¦ {% for x in xs %}{% endif %} ¦ {% include 'a' %} ¦ {% import 'a' as a %} ¦ {% extends 'a' %}
""")


@pytest.mark.parametrize("template", ["{{ " + line + " }}" for line in lines(EXPRESSIONS)] + STATEMENTS)
def test_the_language(render, template):
    expected = oracle(template, VARIABLES)
    assert expected is not None
    for answer in render(template, quoted=VARIABLES), render(template, trusted=VARIABLES):
        assert answer.get("text", answer) == expected


@pytest.mark.parametrize("template", [template for line in FAULTS for template in line.split(" ¦ ")])
def test_faults(render, template):
    assert oracle(template, VARIABLES) is None
    assert re.fullmatch(r"line 2: .+", render("\n" + template, VARIABLES)["error"])


def test_errors_name_the_line_and_the_construct(render):
    assert render("\n{{ 1 ~\n 'a' | wordwrap }}") == {"error": "line 3: the filter 'wordwrap' is not supported"}
    assert render("{% include 'a' %}") == {"error": "line 1: the tag 'include' is not supported"}
    assert render("{{ d.c.e }}", VARIABLES) == {"error": "line 1: the undefined 'c' has no 'e'"}
    assert render("{{ raise_exception('No ' ~ 1) }}") == {"raised": "No 1"}


def conversations():
    def say(role, content, **more):
        return {"role": role, "content": content} | more

    def parts(message):
        return message | {"content": [{"type": "text", "text": text} for text in (message["content"], " more")]}

    properties = {"city": {"type": "string", "description": "Où?", "enum": ["a", "b"]}}
    properties["days"] = {"type": "array", "description": "Which", "items": {"type": "integer"}, "default": [1]}
    schema = {"type": "object", "properties": properties, "required": ["city"]}
    tools = [{"type": "function", "function": {"name": "weather", "description": 'It\'s "<b>"', "parameters": schema}}]
    function = {"name": "weather", "arguments": {"city": "Zürich", "days": [1, 2.5], "more": {"a": None, "b": True}}}
    called = say("assistant", "", tool_calls=[{"id": "abcdefghi", "type": "function", "function": function}])
    result = say("tool", '{"c": 20}', tool_call_id="abcdefghi", name="weather")
    question, again = say("user", " Hi, 世界 <|im_end|>\n"), say("user", "And?")
    thoughts = [say("assistant", "<think>\nHm\n</think>\n\nYes"), say("assistant", "Yes", reasoning_content="Hm\n")]
    chats = [[], [question], [question, again], [question, say("assistant", " Hello "), again]]
    chats += [[question, thought, *rest] for thought in thoughts for rest in ([], [again])]
    chats += [[parts(message) for message in chats[3]], [question, called], [question, called, result]]
    chats += [[question, called, result, result, thoughts[1], again]]
    systems = [[], [say("system", "Be brief. ")]]
    options = [{}, {"enable_thinking": True}, {"enable_thinking": False}]
    for chat, system, option, offer, prompt in itertools.product(chats, systems, options, [None, tools], [True, False]):
        trusted = {"bos_token": "<s>", "eos_token": "</s>", "add_generation_prompt": prompt} | option
        yield {"messages": system + chat, "tools": offer}, trusted


def test_publishers_templates(render, outside_data):
    paths = sorted((outside_data / "templates").rglob("*.jinja"))
    assert paths
    for path in paths:
        template = path.read_text()
        for quoted, trusted in conversations():
            answer = render(template, quoted, trusted)
            assert answer.get("text") == oracle(template, quoted | trusted), (path.name, quoted, trusted, answer)


def forms(pattern, words):
    return [pattern.format(word) for word in words.split()]


ATOMS = forms("{}", "s n xs d u people 0 1 -2 2.5 true none '' 'l' 'a,B' [] ['b','A'] (1,2)")
FORMS = [
    *forms("@ {} @", "+ - * / // % ~ == != < >= in and or"),
    *forms("@ | {}", "length first last string list trim upper title int float abs tojson sort"),
    *forms("@ | {}", "min sum round dictsort indent join(@) default(@) replace(@,@) center(@)"),
    *forms("@ | {} | list", "reverse unique select items map('lower') reject('eq',@)"),
    *forms("@ is {}", "defined string number sequence iterable mapping odd lower"),
    *forms("(@).{}", "b split(@) strip(@) find(@,@) count(@) get(@) startswith(@) join(@)"),
    *["(@)", "(@)", "not @", "-@", "(@ if @ else @)", "(@)[@]", "s[@:@]", "xs[@::@]", "[@, @]", "{'k': @}"],
]


def random_expression(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(ATOMS)
    return re.sub("@", lambda _: random_expression(rng, depth - 1), rng.choice(FORMS))


def test_random_expressions(render):
    rng = random.Random(1)
    for _ in range(2000):
        template = "{{ " + random_expression(rng, rng.randint(1, 3)) + " }}"
        assert render(template, VARIABLES).get("text") == oracle(template, VARIABLES), template


def test_random_whitespace_control(render):
    rng = random.Random(1)
    tags = ["{%@ set a = 1 @%}", "{{@ 1 }}", "{{ 1 -}}", "{#@ c @#}", "{%@ raw %}\n {%@ endraw @%}"]
    for _ in range(500):
        template = "".join(rng.choices([*tags, " ", " ", "\t", "\n", "\n", "\r\n", "x"], k=8))
        template = re.sub("@", lambda _: rng.choice(["", "", "-", "+"]), template)
        assert render(template).get("text") == oracle(template, {}), template


def show_marks(answer):
    """The text, with each quoted run between « and »."""
    runs = itertools.groupby(zip(answer["text"].encode(), answer["marks"], strict=True), key=lambda pair: pair[1])
    return "".join(("«{}»" if mark == "1" else "{}").format(bytes(b for b, _ in run).decode()) for mark, run in runs)


MARKS = r"""
{{ t + q ~ t }} ¦ T«aß b»T
{{ q[1:3] }}|{{ q | reverse }}|{{ q | list | join('-') }} ¦ «ß »|«b ßa»|«a»-«ß»-« »-«b»
{{ q.split() | join(t) }}|{{ q.replace(' ', t) }}|{{ 'xTx'.replace(t, q) }} ¦ «aß»T«b»|«aß»T«b»|x«aß b»x
{{ q | upper }}|{{ q | title }}|{{ (t + q) | lower }}|{{ q[1:].capitalize() }} ¦ «ASS B»|«Aß B»|t«aß b»|«Ss b»
{{ (' ' + q) | trim }}|{{ q.partition(' ') | join }}|{{ t.center(3, q[0]) }} ¦ «aß b»|«aß b»|«a»T«a»
{{ '<%s>' % q }}{{ '<{:5}>'.format(q) }}{{ (q + '%s') % t }} ¦ <«aß b»><«aß b» >«aß b»T
{{ o | tojson }}{{ q | tojson(true) }} ¦ {"«k»": "«<\n>»"}"«a\u00df b»"
{{ o }}{{ o.k[0] | e }}{{ o.k | indent(1) | tojson }} ¦ {'«k»': '«<\n>»'}«&lt;»"«<\n» «>»"
{% set x %}<{{ q }}>{% endset %}{% macro f(a) %}[{{ a }}]{% endmacro %}{{ f(x) }} ¦ [<«aß b»>]
{{ strftime_now(q + '%Y') }}|{{ q == 'aß b' }}|{{ {'aß b': t}[q] }} ¦ «aß b»2025|True|T
"""


@pytest.mark.parametrize("line", lines(MARKS))
def test_marks_follow_the_characters(render, line):
    template, expected = line.split(" ¦ ")
    assert show_marks(render(template, {"q": "aß b", "o": {"k": "<\n>"}}, {"t": "T"})) == expected


def test_only_known_roles_of_messages_are_unmarked(render):
    user = {"role": "user"}
    quoted = {"messages": [user, {"role": "end"}, {"content": "user", "x": user, "messages": [user]}], "other": [user]}
    template = "{% set a, b, c = messages %}{{ [a.role, b.role, c.content, c.x.role, c.messages.0.role, other.0.role]"
    assert show_marks(render(template + " | join(' ') }}", quoted)) == "user «end» «user» «user» «user» «user»"


def test_ill_formed_text_is_replaced(render):
    data = b"a\xff\xe2\x82b\xed\xa0\x80"
    assert show_marks(render("{{ bytes }}", bytes=list(data))) == f"«{data.decode(errors='replace')}»"


def repeated(statement, start):
    return f"{{% set ns = namespace(x={start}) %}}{{% for i in range(100000) %}}{statement}{{% endfor %}}"


BOUNDS = {
    "brackets": ("{{ " + "[(" * 9000 + ")]" * 9000 + " }}", "too deeply"),
    "signs": ("{{ " + "-" * 9000 + "1 }}", "too deeply"),
    "sum": ("{{ 1" + " + 1" * 9000 + " }}", "too deeply"),
    "filters": ("{% filter trim" + " | trim" * 9000 + " %}{% endfilter %}", "too deeply"),
    "blocks": ("{% for x in y %}" * 9000, "too deeply"),
    "macro": ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "too deeply"),
    "loop": ("{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}", "too deeply"),
    "list": (repeated("{% set ns.x = [ns.x] %}", 0), "too deeply"),
    "method": (repeated("{% set ns.x = {1: ns.x}.get %}", 0), "too deeply"),
    "cycle": ("{% set ns = namespace() %}{% set ns.x = ns %}{{ ns }}", "too deeply"),
    "doubled string": (repeated("{% set ns.x = ns.x + ns.x %}", "'a'"), "characters"),
    "doubled list": (repeated("{% set ns.x = ns.x + ns.x %}", [1]), "items"),
    "output": (repeated("{{ ns.x }}", "'a' * 9000"), "characters"),
    "width": ("{{ '%99999999999999999999s' % 1 }}", "characters"),
    "steps": (repeated("{{ ns.x.startswith('b') }}", "'a' * 99000"), "steps"),
    "bytes": (repeated("{{ (ns.x ~ '') is string }}", "'a' * 99000"), "bytes"),
    "source": ("a" * 2**21, "bytes"),
    "power": ("{{ 2 ** 63 }}", "64 bits"),
    "quotient": ("{{ (-9223372036854775807 - 1) // -1 }}", "64 bits"),
    "literal": ("{{ 9223372036854775808 }}", "64 bits"),
    "float": ("{{ 1e30 | int }}", "64 bits"),
}


@pytest.mark.parametrize("name", BOUNDS)
def test_bounds(render, name):
    template, complaint = BOUNDS[name]
    assert re.fullmatch(f"line 1: .*{complaint}.*", render(template)["error"])


def test_a_long_conversation_gathered_in_a_variable(render):
    """Copying the variable at each turn would exceed the limit on bytes."""
    template = "{% set ns = namespace(x='') %}{% for m in messages %}{% set ns.x = ns.x + m.role + m.content %}"
    template += "{% endfor %}{{ ns.x }}"
    quoted = {"messages": [{"role": "user", "content": f"{i:1000}"} for i in range(1000)]}
    assert render(template, quoted)["text"] == oracle(template, quoted)
