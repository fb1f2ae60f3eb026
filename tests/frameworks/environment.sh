# Shell functions that make virtual environments outside the repository. Source it from the root.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/jev-prune-frameworks

if [ ! -x "$cache/uv/bin/uv" ]; then
    python3 -m venv "$cache/uv"
    "$cache/uv/bin/pip" install --quiet uv
fi

uv() {
    "$cache/uv/bin/uv" --quiet --cache-dir "$cache/downloads" "$@"
}

# environment NAME: makes it if it is missing, and sets $python.
environment() {
    python=$cache/$1/bin/python
    [ -x "$python" ] || uv venv --python "$cache/uv/bin/python" "$cache/$1"
}

install() {
    uv pip install --python "$python" "$@"
}

# frameworks pinned|latest: an environment with jev-prune and every framework.
frameworks() {
    environment "$1"
    if [ "$1" = latest ]; then
        sed 's/==.*//' tests/frameworks/requirements.txt >"$cache/latest/requirements.txt"
        set -- --upgrade --requirement "$cache/latest/requirements.txt"
    else
        set -- --requirement tests/frameworks/requirements.txt
    fi
    install "$@" \
        --editable ".[langchain,litellm,openai-agents,postgres,pydantic-ai,strands]" \
        hypothesis mypy pytest pytest-xdist types-cachetools types-PyYAML
}
