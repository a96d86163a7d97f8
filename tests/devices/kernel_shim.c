/* An LD_PRELOAD stand-in for a Pi 5's GPIO and V4L2 drivers, so that the real lgpio and OpenCV run in tests.
 *
 * Devices are files in $SHIM_DIRECTORY. Every GPIO line request and write is appended to `history` there.
 * Line N is the FIFO `lineN`, to which a test writes edge events. It reads low while `groundedN` exists.
 * `video0` delivers frames until `silent` exists. lgpio's alert thread misses every wake-up while `lossy` exists.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/gpio.h>
#include <linux/videodev2.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PATH_LENGTH = 4096, WIDTH = 64, HEIGHT = 48, FRAME_BYTES = WIDTH * HEIGHT * 3, MAX_DESCRIPTOR = 1024 };

static int number_by_descriptor[MAX_DESCRIPTOR], video_descriptor = -1;
static unsigned long long flags_by_line[64];

static char *format_path(char *path, const char *name, int number) {
    int length = snprintf(path, PATH_LENGTH, "%s/%s", getenv("SHIM_DIRECTORY"), name);
    if (number >= 0) snprintf(path + length, PATH_LENGTH - length, "%d", number);
    return path;
}

static int has_file(const char *name, int number) {
    char path[PATH_LENGTH];
    return access(format_path(path, name, number), F_OK) == 0;
}

static int open_path(const char *path, int flags, int mode) {
    char redirected_path[PATH_LENGTH];
    int chip = -1, is_video = strcmp(path, "/dev/video0") == 0;
    if (sscanf(path, "/dev/gpiochip%d", &chip) == 1 || is_video) path = format_path(redirected_path, path + 5, -1);
    if (strcmp(path, "/proc/device-tree/system/linux,revision") == 0)
        path = format_path(redirected_path, "revision", -1);
    int descriptor = syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    if (descriptor >= 0 && descriptor < MAX_DESCRIPTOR) number_by_descriptor[descriptor] = chip;
    if (is_video) video_descriptor = descriptor;
    return descriptor;
}

int open(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    int mode = va_arg(arguments, int);
    va_end(arguments);
    return open_path(path, flags, mode);
}

int open64(const char *path, int flags, ...) __attribute__((alias("open")));

DIR *opendir(const char *path) {
    DIR *(*real_opendir)(const char *) = dlsym(RTLD_NEXT, "opendir");
    return real_opendir(strcmp(path, "/dev") && strcmp(path, "/dev/") ? path : getenv("SHIM_DIRECTORY"));
}

/* Records the timeout of a wait for a frame, and lets it expire at once. */
int select(int count, fd_set *readable, fd_set *writable, fd_set *failed, struct timeval *timeout) {
    __typeof__(select) *real_select = dlsym(RTLD_NEXT, "select");
    if (video_descriptor >= 0 && readable && FD_ISSET(video_descriptor, readable)) {
        char path[PATH_LENGTH];
        FILE *file = fopen(format_path(path, "history", -1), "a");
        fprintf(file, "select %ld\n", (long)timeout->tv_sec);
        fclose(file);
        return 0;
    }
    return real_select(count, readable, writable, failed, timeout);
}

/* Records and drops a signal to lgpio's alert thread. */
int pthread_cond_signal(pthread_cond_t *condition) {
    static __typeof__(pthread_cond_signal) *real_signal;
    if (!real_signal) real_signal = dlvsym(RTLD_NEXT, "pthread_cond_signal", "GLIBC_2.3.2");
    if (!real_signal) real_signal = dlsym(RTLD_NEXT, "pthread_cond_signal");
    Dl_info symbol;
    int saved_errno = errno, is_lossy = has_file("lossy", -1);
    errno = saved_errno;
    if (is_lossy && dladdr(condition, &symbol) && symbol.dli_sname && strcmp(symbol.dli_sname, "lgAlertCond") == 0) {
        char path[PATH_LENGTH];
        FILE *file = fopen(format_path(path, "history", -1), "a");
        fputs("signal dropped\n", file);
        return fclose(file);
    }
    return real_signal(condition);
}

static void record_line(int line, const char *action, int level) {
    char path[PATH_LENGTH];
    FILE *file = fopen(format_path(path, "history", -1), "a");
    unsigned long long flags = flags_by_line[line];
    const char *bias = flags & GPIO_V2_LINE_FLAG_BIAS_PULL_UP     ? "up"
                       : flags & GPIO_V2_LINE_FLAG_BIAS_PULL_DOWN ? "down"
                                                                  : "none";
    fprintf(file, "%d %s %d %s\n", line, action, level, bias);
    fclose(file);
}

static int request_line(struct gpio_v2_line_request *request) {
    char path[PATH_LENGTH];
    int line = request->offsets[0], level = 0;
    if (has_file("busy", line)) return errno = EBUSY, -1;
    flags_by_line[line] = request->config.flags;
    for (unsigned index = 0; index < request->config.num_attrs; index++)
        if (request->config.attrs[index].attr.id == GPIO_V2_LINE_ATTR_ID_OUTPUT_VALUES)
            level = request->config.attrs[index].attr.values & 1;
    record_line(line, request->config.flags & GPIO_V2_LINE_FLAG_OUTPUT ? "output" : "input", level);
    mkfifo(format_path(path, "line", line), 0600);
    request->fd = open_path(path, O_RDWR | O_NONBLOCK, 0);
    number_by_descriptor[request->fd] = line;
    return 0;
}

static int handle_video_ioctl(unsigned request, void *argument) {
    struct v4l2_format *format = argument;
    struct v4l2_buffer *buffer = argument;
    switch (request) {
    case VIDIOC_QUERYCAP:
        ((struct v4l2_capability *)argument)->capabilities = V4L2_CAP_VIDEO_CAPTURE;
        return 0;
    case VIDIOC_G_FMT:
    case VIDIOC_S_FMT:
        format->fmt.pix = (struct v4l2_pix_format){WIDTH, HEIGHT, V4L2_PIX_FMT_BGR24, .sizeimage = FRAME_BYTES};
        return 0;
    case VIDIOC_DQBUF:
        if (has_file("silent", -1)) return errno = EAGAIN, -1;
        usleep(20000);
        /* Falls through. */
    case VIDIOC_QUERYBUF:
        buffer->length = buffer->bytesused = FRAME_BYTES;
    }
    return 0;
}

int ioctl(int descriptor, unsigned long request, ...) {
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    if (descriptor == video_descriptor && _IOC_TYPE(request) == 'V') return handle_video_ioctl(request, argument);
    int number = descriptor >= 0 && descriptor < MAX_DESCRIPTOR ? number_by_descriptor[descriptor] : -1;
    struct gpiochip_info *chip = argument;
    struct gpio_v2_line_info *line = argument;
    struct gpio_v2_line_values *values = argument;
    switch ((unsigned)request) {
    case GPIO_GET_CHIPINFO_IOCTL:
        strcpy(chip->label, number == 11 ? "pinctrl-rp1" : "gpio-brcmstb");
        chip->lines = 54;
        return 0;
    case GPIO_V2_GET_LINEINFO_IOCTL:
        line->flags = flags_by_line[line->offset];
        return 0;
    case GPIO_V2_GET_LINE_IOCTL:
        return number == 11 ? request_line(argument) : (errno = EINVAL, -1);
    case GPIO_V2_LINE_SET_VALUES_IOCTL:
        record_line(number, "write", values->bits & 1);
        return 0;
    case GPIO_V2_LINE_GET_VALUES_IOCTL:
        values->bits = (flags_by_line[number] & GPIO_V2_LINE_FLAG_BIAS_PULL_UP) && !has_file("grounded", number);
        return 0;
    }
    return syscall(SYS_ioctl, descriptor, request, argument);
}
