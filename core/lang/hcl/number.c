/* Arithmetic and number formats, on MPFR where an integer does not do. */
#include "lang/hcl/number.h"

#include <ctype.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>

#include <mpfr.h>

enum {
    PRECISION_BITS = 512,
    MOST_DIGITS = 156,       /* always enough to read back */
    LARGEST_EXPONENT = 1023, /* binary: what a double can hold */
    LONGEST_TEXT_BYTES = 1100,
    OPERATION_STEPS = 10,
    CONVERSION_STEPS = 100
};

struct HclReal {
    mpfr_t number;
    mp_limb_t limbs[PRECISION_BITS / GMP_NUMB_BITS];
};

/* A temporary that needs no clearing. */
#define REAL(name) MPFR_DECL_INIT(name, PRECISION_BITS)

static void load(mpfr_ptr real, const HclValue *number)
{
    if (number->real)
        mpfr_set(real, number->real->number, MPFR_RNDN);
    else
        mpfr_set_sj(real, number->integer, MPFR_RNDN);
}

static const HclValue *store(Hcl *hcl, mpfr_srcptr number)
{
    hcl_spend(hcl, OPERATION_STEPS);
    if (mpfr_integer_p(number) && mpfr_fits_intmax_p(number, MPFR_RNDN))
        return hcl_int(hcl, mpfr_get_sj(number, MPFR_RNDN));
    if (!mpfr_regular_p(number) || labs(mpfr_get_exp(number)) > LARGEST_EXPONENT)
        return NULL;
    HclReal *real = HCL_NEW(hcl, HclReal);
    mpfr_custom_init_set(real->number, MPFR_ZERO_KIND, 0, PRECISION_BITS, real->limbs);
    mpfr_set(real->number, number, MPFR_RNDN);
    HclValue *value = HCL_NEW(hcl, HclValue);
    value->kind = HCL_NUMBER;
    value->real = real;
    return value;
}

static const HclValue *parse_real(Hcl *hcl, const char *text, int base)
{
    REAL(number);
    char *end;
    hcl_spend(hcl, CONVERSION_STEPS);
    int rounded = mpfr_strtofr(number, text, &end, base, MPFR_RNDN);
    bool underflow = rounded && mpfr_zero_p(number);
    return end == text || *end || underflow ? NULL : store(hcl, number);
}

const HclValue *hcl_number_parse(Hcl *hcl, const char *text, size_t size)
{
    int64_t integer = 0;
    size_t digits = 0;
    for (; digits < size && digits < 18 && isdigit((uint8_t)text[digits]); digits++)
        integer = integer * 10 + (text[digits] - '0');
    if (size && digits == size)
        return hcl_int(hcl, integer);
    if (size > LONGEST_TEXT_BYTES)
        return NULL;
    AUTO_FREE char *copy = xmemdup(text, size);
    return strspn(copy, "0123456789+-.eE") == size ? parse_real(hcl, copy, 10) : NULL;
}

const HclValue *hcl_number_parse_whole(Hcl *hcl, const char *text, int base)
{
    static const char digits[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    REAL(number);
    mpfr_set_zero(number, 1);
    const char *first = text + (*text == '-' || *text == '+');
    if (!*first || strlen(first) > LONGEST_TEXT_BYTES || !hcl_spend(hcl, strlen(first) * OPERATION_STEPS))
        return NULL;
    for (const char *at = first; *at; at++) {
        const char *digit = strchr(digits, base <= 36 ? tolower((uint8_t)*at) : *at);
        if (!digit || digit - digits >= base)
            return NULL;
        mpfr_mul_si(number, number, base, MPFR_RNDN);
        mpfr_add_si(number, number, digit - digits, MPFR_RNDN);
    }
    if (*text == '-')
        mpfr_neg(number, number, MPFR_RNDN);
    return store(hcl, number);
}

/* Through the shortest decimal form, which is what the double stands for. */
const HclValue *hcl_number_from_double(Hcl *hcl, double real)
{
    char text[32];
    if (!isfinite(real))
        return NULL;
    for (int digits = 15; digits <= 17; digits++)
        if (snprintf(text, sizeof text, "%.*g", digits, real) > 0 && strtod(text, NULL) == real)
            break;
    return parse_real(hcl, text, 10);
}

double hcl_number_to_double(const HclValue *number)
{
    return number->real ? mpfr_get_d(number->real->number, MPFR_RNDN) : (double)number->integer;
}

static bool calculate_integers(char operation, int64_t a, int64_t b, int64_t *result)
{
    switch (operation) {
    case '+':
        return !__builtin_add_overflow(a, b, result);
    case '-':
        return !__builtin_sub_overflow(a, b, result);
    case '*':
        return !__builtin_mul_overflow(a, b, result);
    default:
        if (b <= 0)
            return false;
        *result = operation == '/' ? a / b : a % b;
        return operation == '%' || a % b == 0;
    }
}

const HclValue *hcl_number_calculate(Hcl *hcl, char operation, const HclValue *a, const HclValue *b)
{
    static int (*const functions[])(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t) = {mpfr_add, mpfr_sub, mpfr_mul,
                                                                                       mpfr_div, mpfr_fmod};
    static const char operations[] = "+-*/%";
    int64_t integer;
    if (!a->real && !b->real && calculate_integers(operation, a->integer, b->integer, &integer))
        return hcl_int(hcl, integer);
    if (operation == '%' && hcl_number_sign(b) == 0)
        return a;
    REAL(left);
    REAL(right);
    load(left, a);
    load(right, b);
    functions[strchr(operations, operation) - operations](left, left, right, MPFR_RNDN);
    return store(hcl, left);
}

const HclValue *hcl_number_round(Hcl *hcl, const HclValue *number, bool up)
{
    REAL(whole);
    load(whole, number);
    mpfr_rint(whole, whole, up ? MPFR_RNDU : MPFR_RNDD);
    return store(hcl, whole);
}

int hcl_number_compare(const HclValue *a, const HclValue *b)
{
    if (!a->real && !b->real)
        return COMPARE(a->integer, b->integer);
    REAL(left);
    REAL(right);
    load(left, a);
    load(right, b);
    return mpfr_cmp(left, right);
}

int hcl_number_sign(const HclValue *number)
{
    if (!number->real)
        return COMPARE(number->integer, 0);
    return mpfr_signbit(number->real->number) ? -1 : 1;
}

bool hcl_number_is_whole(const HclValue *number)
{
    return !number->real || mpfr_integer_p(number->real->number);
}

/* The number is 0.DIGITS times ten to the power of `point`. */
typedef struct {
    char digits[MOST_DIGITS + 8];
    int count, point;
} Decimal;

static bool round_to_digits(Decimal *decimal, mpfr_srcptr number, int count)
{
    mpfr_exp_t point;
    mpfr_get_str(decimal->digits, &point, 10, (size_t)count, number, MPFR_RNDN);
    decimal->point = mpfr_zero_p(number) ? 1 : (int)point;
    decimal->count = count;
    while (decimal->count > 1 && decimal->digits[decimal->count - 1] == '0')
        decimal->digits[--decimal->count] = '\0';

    REAL(back);
    AUTO_FREE char *text = xasprintf("0.%se%d", decimal->digits, decimal->point);
    mpfr_set_str(back, text, 10, MPFR_RNDN);
    return mpfr_equal_p(back, number);
}

/* Rounding to more digits than a short number needs only adds zeros, so few tries find the shortest. */
static Decimal shortest_decimal(Hcl *hcl, const HclValue *number)
{
    REAL(size);
    load(size, number);
    mpfr_abs(size, size, MPFR_RNDN);
    Decimal decimal;
    for (int count = MOST_DIGITS - 3; !round_to_digits(&decimal, size, count) && count < MOST_DIGITS;)
        count++;
    hcl_spend(hcl, CONVERSION_STEPS);
    return decimal;
}

static void add_positional(Buf *out, const Decimal *decimal)
{
    for (int place = MIN(decimal->point - 1, 0); place < MAX(decimal->point, decimal->count); place++) {
        if (place == decimal->point)
            buf_add_char(out, '.');
        buf_add_char(out, (char)(place >= 0 && place < decimal->count ? decimal->digits[place] : '0'));
    }
}

void hcl_number_add_text(Hcl *hcl, Buf *out, const HclValue *number)
{
    if (!number->real) {
        buf_add_int(out, number->integer);
        return;
    }
    Decimal decimal = shortest_decimal(hcl, number);
    if (hcl_number_sign(number) < 0)
        buf_add_char(out, '-');
    add_positional(out, &decimal);
}

void hcl_number_add_real(Hcl *hcl, Buf *out, const HclValue *number, char style, int precision)
{
    if (precision < 0) {
        Decimal decimal = shortest_decimal(hcl, number);
        if (decimal.point >= -3 && decimal.point <= 6)
            add_positional(out, &decimal);
        else
            buf_printf(out, "%c%s%se%+03d", decimal.digits[0], decimal.count > 1 ? "." : "", decimal.digits + 1,
                       decimal.point - 1);
        return;
    }
    REAL(size);
    load(size, number);
    mpfr_abs(size, size, MPFR_RNDN);
    hcl_spend(hcl, CONVERSION_STEPS + (size_t)precision);
    char *text;
    if (mpfr_asprintf(&text, style == 'e' ? "%.*Re" : style == 'f' ? "%.*Rf" : "%.*Rg", precision, size) < 0)
        out_of_memory();
    buf_add_text(out, text);
    mpfr_free_str(text);
}

void hcl_number_add_digits(Buf *out, const HclValue *number, int base)
{
    REAL(size);
    load(size, number);
    mpfr_abs(size, size, MPFR_RNDN);
    char digits[LARGEST_EXPONENT + 8];
    mpfr_exp_t count;
    mpfr_get_str(digits, &count, base, LARGEST_EXPONENT + 1, size, MPFR_RNDN);
    buf_add(out, digits, mpfr_zero_p(size) ? 1 : (size_t)count);
}
