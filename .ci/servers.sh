# Starts a throwaway PostgreSQL and MariaDB on loopback for the tests, installing them if need be.
# Source this, call start_servers, and call stop_servers afterwards.

# install_missing PROGRAM PACKAGE
install_missing() {
    PATH=$PATH:/usr/sbin command -v "$1" >/dev/null && return
    if [ "$(id -u)" = 0 ]; then _root=env; else _root="sudo -n"; fi
    [ -n "${_updated:-}" ] || $_root apt-get update -q >/dev/null
    _updated=1
    $_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qy --no-install-recommends "$2" >/dev/null
}

_free_port() {
    python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

_postgres_program() {
    for _found in /usr/lib/postgresql/*/bin/"$1"; do :; done
    echo "$_found"
}

# Neither server will run as root.
_unprivileged() {
    if [ "$(id -u)" = 0 ]; then (cd / && runuser -u nobody -- "$@"); else "$@"; fi
}

_start_postgres() {
    _port=$(_free_port)
    _unprivileged "$(_postgres_program initdb)" --pgdata "$_home/postgres" --no-sync \
        --username tester --pwfile "$_home/password" --auth scram-sha-256 \
        --encoding UTF8 --no-locale >/dev/null
    _unprivileged "$(_postgres_program pg_ctl)" start --pgdata "$_home/postgres" --silent \
        --log "$_home/postgres.log" -o "-h 127.0.0.1 -p $_port -k $_home -c fsync=off"
    export BALANCEFLOW_TEST_POSTGRES="postgresql://tester:$_password@127.0.0.1:$_port/postgres"
}

_start_mariadb() {
    _port=$(_free_port)
    cat >"$_home/setup.sql" <<SQL
create database shop;
grant all on *.* to tester@'127.0.0.1' identified by '$_password';
SQL
    _unprivileged mariadb-install-db --no-defaults --datadir="$_home/mariadb" --skip-test-db \
        >"$_home/mariadb.log" 2>&1
    _unprivileged "$(PATH=$PATH:/usr/sbin command -v mariadbd)" --no-defaults \
        --datadir="$_home/mariadb" --bind-address=127.0.0.1 --port="$_port" --skip-name-resolve \
        --socket="$_home/mariadb.sock" --pid-file="$_home/mariadb.pid" \
        --init-file="$_home/setup.sql" >>"$_home/mariadb.log" 2>&1 &
    for _ in $(seq 300); do
        if grep -q "ready for connections" "$_home/mariadb.log"; then
            export BALANCEFLOW_TEST_MARIADB="mysql://tester:$_password@127.0.0.1:$_port/shop"
            return
        fi
        sleep 0.2
    done
    cat "$_home/mariadb.log" >&2
    return 1
}

start_servers() {
    install_missing "$(_postgres_program initdb)" postgresql
    install_missing mariadbd mariadb-server
    _home=$(mktemp -d /tmp/balanceflow-servers.XXXXXX)
    _password=$(python3 -c 'import secrets; print(secrets.token_hex(12))')
    echo "$_password" >"$_home/password"
    if [ "$(id -u)" = 0 ]; then chown -R nobody "$_home"; fi
    _start_postgres
    _start_mariadb
}

stop_servers() {
    [ -n "${_home:-}" ] || return 0
    _unprivileged "$(_postgres_program pg_ctl)" stop --pgdata "$_home/postgres" --silent \
        --mode immediate || true
    if [ -f "$_home/mariadb.pid" ]; then kill -9 "$(cat "$_home/mariadb.pid")" || true; fi
    rm -rf "$_home"
    unset _home BALANCEFLOW_TEST_POSTGRES BALANCEFLOW_TEST_MARIADB
}
