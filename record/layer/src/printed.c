/* The C library's output functions, as a driver gets them. Each also hands what goes to standard
 * output to the recorder. This is C because Rust can't define a variadic function. */
#define _GNU_SOURCE
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void clrewind_printed(const void *bytes, size_t length);

static ssize_t own_write(int file, const void *bytes, size_t length)
{
    ssize_t written = write(file, bytes, length);
    if (file == STDOUT_FILENO && written > 0)
        clrewind_printed(bytes, written);
    return written;
}

static size_t own_fwrite(const void *items, size_t size, size_t count, FILE *file)
{
    if (file == stdout)
        clrewind_printed(items, size * count);
    return fwrite(items, size, count, file);
}

static int own_fputs(const char *text, FILE *file)
{
    if (file == stdout)
        clrewind_printed(text, strlen(text));
    return fputs(text, file);
}

static int own_fputc(int letter, FILE *file)
{
    if (file == stdout)
        clrewind_printed(&(char){letter}, 1);
    return fputc(letter, file);
}

static int own_vfprintf(FILE *file, const char *format, va_list values)
{
    if (file != stdout)
        return vfprintf(file, format, values);
    char *text;
    int length = vasprintf(&text, format, values);
    if (length >= 0) {
        own_fwrite(text, 1, length, file);
        free(text);
    }
    return length;
}

#define PRINT_TO(file)                               \
    va_list values;                                  \
    va_start(values, format);                        \
    int length = own_vfprintf(file, format, values); \
    va_end(values);                                  \
    return length

static int own_printf(const char *format, ...) { PRINT_TO(stdout); }
static int own_fprintf(FILE *file, const char *format, ...) { PRINT_TO(file); }
static int own_vprintf(const char *format, va_list values) { return own_vfprintf(stdout, format, values); }
static int own_puts(const char *text) { return own_printf("%s\n", text); }
static int own_putchar(int letter) { return own_fputc(letter, stdout); }
static int own_putc(int letter, FILE *file) { return own_fputc(letter, file); }

/* What _FORTIFY_SOURCE turns those into. */
static int own___printf_chk(int level, const char *format, ...) { PRINT_TO(stdout); }
static int own___fprintf_chk(FILE *file, int level, const char *format, ...) { PRINT_TO(file); }
static int own___vfprintf_chk(FILE *file, int level, const char *format, va_list values)
{
    return own_vfprintf(file, format, values);
}

/* The function that stands in for the one with this name, or null. */
void *clrewind_stand_in(const char *name)
{
#define TRY(function) if (!strcmp(name, #function)) return own_##function;
    TRY(write) TRY(fwrite) TRY(fputs) TRY(puts) TRY(fputc) TRY(putc) TRY(putchar)
    TRY(printf) TRY(fprintf) TRY(vprintf) TRY(vfprintf) TRY(__printf_chk) TRY(__fprintf_chk) TRY(__vfprintf_chk)
    return NULL;
}
