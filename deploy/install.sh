#!/bin/bash
# Installs, upgrades or removes the door terminal and the server on 64-bit Raspberry Pi OS or Debian Trixie.
set -euo pipefail
umask 022
export PATH=/usr/sbin:/usr/bin:/sbin:/bin

SOURCE_DIRECTORY=$(dirname "$(dirname "$(readlink -f "$0")")")
PROGRAM_DIRECTORY=/opt/edgeface
CONFIG_DIRECTORY=/etc/edgeface
STATE_DIRECTORY=/var/lib/edgeface
SERVER_DIRECTORY=/var/lib/edgeface-serve
UNIT_DIRECTORY=/etc/systemd/system
COMMAND_DIRECTORY=/usr/local/bin
BOOT_CONFIG=/boot/firmware/config.txt
BOOT_MARKER='# edgeface: a released pin stops driving the lock'
DOOR_SERVICE=edgeface
SERVER_SERVICE=edgeface-serve

print_usage() {
    cat <<END
Usage: sudo $0 [--door | --server | --uninstall | --purge]
  (nothing)    upgrade what is installed, or else install the door terminal
  --door       install the door terminal, and upgrade what is installed
  --server     install the server (edgeface-enroll serve), and upgrade what is installed
  --uninstall  remove the program, keeping all settings and data
  --purge      also erase the door's $CONFIG_DIRECTORY and $STATE_DIRECTORY
END
}

exit_with_error() {
    echo "error: $*" >&2
    exit 1
}

is_systemd_running() { [[ -d /run/systemd/system ]]; }

is_raspberry_pi() { grep -qs 'Raspberry Pi' /proc/device-tree/model; }

is_installed() { [[ -f $UNIT_DIRECTORY/$1.service ]]; }

is_selected() { [[ " ${SERVICES[*]} " == *" $1 "* ]]; }

check_system() {
    local codename
    codename=$(sed -n 's/^VERSION_CODENAME="\?\([a-z]*\).*/\1/p' /etc/os-release)
    [[ $codename == trixie ]] || exit_with_error "edgeface needs Raspberry Pi OS or Debian Trixie, for its" \
        "Python 3.13, and this system is ${codename:-unknown}. Nothing was changed. See docs/installing.md."
    [[ $(getconf LONG_BIT) == 64 ]] || exit_with_error "this system is 32-bit. Install the 64-bit edition."
    [[ -f $SOURCE_DIRECTORY/pyproject.toml ]] || exit_with_error "run this script from a complete clone."
}

acquire_lock() {
    [[ $EUID == 0 ]] || exit_with_error "run this script with sudo."
    cd /
    exec 9>/run/edgeface-install.lock
    flock --nonblock 9 || exit_with_error "another instance of this script is running."
}

# Sets SERVICES to the installed services and the requested one, $1, which may be empty.
select_services() {
    local service
    SERVICES=()
    for service in "$DOOR_SERVICE" "$SERVER_SERVICE"; do
        if [[ $service == "$1" ]] || is_installed "$service"; then SERVICES+=("$service"); fi
    done
    ((${#SERVICES[@]})) || SERVICES=("$DOOR_SERVICE")
}

install_system_packages() {
    local package packages=(python3-venv)
    apt-get update -qq
    if is_selected "$DOOR_SERVICE"; then
        packages+=(alsa-utils fonts-dejavu-core)
        for package in python3-picamera2 python3-lgpio; do
            if is_raspberry_pi || apt-cache show "$package" &>/dev/null; then
                packages+=("$package")
            else
                echo "warning: this system has no $package, so camera modules or GPIO pins will not work." >&2
            fi
        done
    fi
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
}

# Creates the system user $1 with the private home directory $2.
create_user() {
    getent passwd "$1" >/dev/null || useradd --system --user-group --home-dir "$2" --shell /usr/sbin/nologin "$1"
    install -d -m 700 -o "$1" -g "$1" "$2"
    chown -R "$1:$1" "$2"
}

prepare_door() {
    local config_file=$CONFIG_DIRECTORY/edgeface.toml
    groupadd --system --force gpio
    create_user "$DOOR_SERVICE" "$STATE_DIRECTORY"
    usermod --append --groups video,gpio,audio,dialout "$DOOR_SERVICE"
    install -d -m 755 "$CONFIG_DIRECTORY"
    [[ -e $config_file ]] || install -m 640 "$SOURCE_DIRECTORY/deploy/edgeface.toml" "$config_file"
    chown "root:$DOOR_SERVICE" "$config_file"
    chmod 640 "$config_file"
}

build_release() {
    # picamera2 and lgpio come from apt, so the environment must see the system's packages.
    python3 -m venv --system-site-packages "$RELEASE_DIRECTORY"
    "$RELEASE_DIRECTORY/bin/python" -I -m pip install --quiet --no-cache-dir --only-binary :all: "$SOURCE_DIRECTORY"
}

check_release() {
    local python=$RELEASE_DIRECTORY/bin/python modules='cv2, onnxruntime'
    if is_selected "$DOOR_SERVICE" && dpkg-query --status python3-picamera2 &>/dev/null; then
        modules+=', picamera2'
    fi
    runuser -u "${SERVICES[0]}" -- "$python" -I -c "import edgeface, $modules" ||
        exit_with_error "the new version does not load, so it was not activated."
    is_selected "$DOOR_SERVICE" || return 0
    runuser -u "$DOOR_SERVICE" -- "$python" -I -c '
from edgeface.errors import EdgefaceError
from edgeface.terminal.config import load_config
try:
    load_config()
except EdgefaceError as error:
    raise SystemExit(error)' || exit_with_error "the new version rejects the settings, so it was not activated."
}

enable_strict_gpiod() {
    if [[ -f $BOOT_CONFIG ]] && ! grep -q '^dtparam=strict_gpiod' "$BOOT_CONFIG"; then
        printf '\n%s\n[all]\ndtparam=strict_gpiod\n' "$BOOT_MARKER" >>"$BOOT_CONFIG"
        echo "Added dtparam=strict_gpiod to $BOOT_CONFIG. Reboot before you connect the lock."
    fi
}

stop_service() {
    if is_systemd_running && is_installed "$1"; then systemctl stop "$1"; fi
}

activate_release() {
    local service command
    for service in "${SERVICES[@]}"; do stop_service "$service"; done
    trap - EXIT
    ln -sfn "$RELEASE_DIRECTORY" "$PROGRAM_DIRECTORY/next"
    mv -T "$PROGRAM_DIRECTORY/next" "$PROGRAM_DIRECTORY/current"
    for command in edgeface edgeface-enroll; do
        ln -sfn "$PROGRAM_DIRECTORY/current/bin/$command" "$COMMAND_DIRECTORY/$command"
    done
    for service in "${SERVICES[@]}"; do
        install -m 644 "$SOURCE_DIRECTORY/systemd/$service.service" "$UNIT_DIRECTORY/"
        systemctl enable --quiet "$service"
    done
    if is_systemd_running; then
        systemctl daemon-reload
        systemctl start "${SERVICES[@]}" || exit_with_error "a service did not start. See: journalctl -u 'edgeface*'"
    fi
    find "$PROGRAM_DIRECTORY" -maxdepth 1 -name 'release-*' ! -path "$RELEASE_DIRECTORY" -exec rm -rf {} +
}

print_next_steps() {
    if is_selected "$DOOR_SERVICE"; then
        echo "The door is installed, with its settings in $CONFIG_DIRECTORY/edgeface.toml. Next: sudo edgeface doctor"
    fi
    if is_selected "$SERVER_SERVICE"; then
        local port
        port=$(sed -n 's/^ExecStart=.*--listen [^ ]*:\([0-9]*\).*/\1/p' "$UNIT_DIRECTORY/$SERVER_SERVICE.service")
        echo "The server is installed, on HTTPS port $port. To create an account:"
        echo "  sudo -u $SERVER_SERVICE edgeface-enroll --site $SERVER_DIRECTORY/site user add NAME --role admin"
    fi
}

# The running services are not touched until the new release has been built and checked beside them.
install_services() {
    check_system
    acquire_lock
    select_services "$1"
    install_system_packages
    if is_selected "$DOOR_SERVICE"; then prepare_door; fi
    if is_selected "$SERVER_SERVICE"; then create_user "$SERVER_SERVICE" "$SERVER_DIRECTORY"; fi
    mkdir -p "$PROGRAM_DIRECTORY"
    RELEASE_DIRECTORY=$(mktemp -d "$PROGRAM_DIRECTORY/release-XXXXXX")
    trap 'rm -rf "$RELEASE_DIRECTORY"' EXIT
    chmod 755 "$RELEASE_DIRECTORY"
    echo "Installing edgeface and its libraries. This takes several minutes."
    build_release
    check_release
    if is_selected "$DOOR_SERVICE"; then enable_strict_gpiod; fi
    sync --file-system "$RELEASE_DIRECTORY"
    activate_release
    print_next_steps
}

remove_program() {
    local service
    acquire_lock
    for service in "$DOOR_SERVICE" "$SERVER_SERVICE"; do
        stop_service "$service"
        if is_installed "$service"; then systemctl disable --quiet "$service"; fi
        rm -f "$UNIT_DIRECTORY/$service.service"
    done
    rm -rf "$COMMAND_DIRECTORY/edgeface" "$COMMAND_DIRECTORY/edgeface-enroll" "$PROGRAM_DIRECTORY"
    if is_systemd_running; then systemctl daemon-reload; fi
    if grep -qsxF "$BOOT_MARKER" "$BOOT_CONFIG"; then
        # The [all] line stays, because lines added after it may depend on it.
        sed -i "/^$BOOT_MARKER\$/d; /^dtparam=strict_gpiod\$/d" "$BOOT_CONFIG"
    fi
    # The site may be the only copy of every enrollment, so no option erases it.
    if [[ -d $SERVER_DIRECTORY ]]; then echo "The server's site is kept in $SERVER_DIRECTORY."; fi
}

erase_door_data() {
    if [[ -d $STATE_DIRECTORY ]]; then find "$STATE_DIRECTORY" -type f -links 1 -exec shred --iterations=1 {} +; fi
    rm -rf "$STATE_DIRECTORY" "$CONFIG_DIRECTORY" "$UNIT_DIRECTORY/$DOOR_SERVICE.service.d"
    if getent passwd "$DOOR_SERVICE" >/dev/null; then userdel "$DOOR_SERVICE"; fi
}

case "$*" in
    '') install_services '' ;;
    --door) install_services "$DOOR_SERVICE" ;;
    --server) install_services "$SERVER_SERVICE" ;;
    --uninstall)
        remove_program
        echo "Removed. A door's settings, people and log are kept in $CONFIG_DIRECTORY and $STATE_DIRECTORY."
        ;;
    --purge)
        remove_program
        erase_door_data
        echo "Removed, with the door's settings, people and log."
        ;;
    -h | --help) print_usage ;;
    *) print_usage >&2 && exit 2 ;;
esac
