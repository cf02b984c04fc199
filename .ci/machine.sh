# shellcheck shell=bash
# Installs and starts what the tests need, and cleans up when the calling script exits.

scratch=$(mktemp -d)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/heapgauge-ci
postgres_data=

clean_up() {
    if [[ -n $postgres_data ]]; then
        postgres_tool pg_ctl stop --pgdata "$postgres_data" --mode immediate >/dev/null || true
    fi
    rm -rf "$scratch" "$postgres_data"
}
trap clean_up EXIT

install_packages() {
    local package missing=()
    for package; do
        dpkg-query --show --showformat '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing+=("$package")
    done
    if ((${#missing[@]})); then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
    fi
}

# Usage: conda_environment NAME PACKAGE... Prints the folder that holds the packages.
conda_environment() {
    local prefix=$cache/$1
    shift
    if [[ $(cat "$prefix/.packages" 2>/dev/null) != "$*" ]]; then
        rm -rf "$prefix"
        micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge "$@" >&2 || return
        echo "$*" >"$prefix/.packages"
    fi
    echo "$prefix"
}

# Postgres refuses to run as root.
postgres_tool() {
    local bin
    bin=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort --version-sort | tail -n 1)
    (cd / && runuser --user postgres -- "$bin/$1" "${@:2}")
}

# Starts a new cluster on loopback, and sets postgres_url.
start_postgres() {
    # Below the range that the kernel gives to outgoing connections.
    local port=$((20000 + RANDOM % 10000))
    postgres_data=$(mktemp -d)
    chown postgres "$postgres_data"
    postgres_tool initdb --pgdata "$postgres_data" --username heapgauge --auth trust \
        --encoding UTF8 --no-locale --no-sync >/dev/null
    postgres_tool pg_ctl start --pgdata "$postgres_data" --wait --log "$postgres_data/log" \
        --options "-h 127.0.0.1 -p $port -k $postgres_data -N 300"
    postgres_url=postgres://heapgauge@127.0.0.1:$port
}
