/* Numbers: 64-bit integers while they fit, and otherwise 512 binary digits, so that 0.1 * 3000 is 300.
 * A function that returns NULL here has reported nothing: its number would be out of range or is none. */
#pragma once

#include "lang/hcl/value.h"

/* Decimal, with an optional sign, fraction and exponent, and nothing around it. */
const HclValue *hcl_number_parse(Hcl *hcl, const char *text, size_t size);
/* A whole number in a base from 2 to 62, with an optional sign. */
const HclValue *hcl_number_parse_whole(Hcl *hcl, const char *text, int base);
const HclValue *hcl_number_from_double(Hcl *hcl, double real);
double hcl_number_to_double(const HclValue *number);

/* `operation` is one of + - * / %. */
const HclValue *hcl_number_calculate(Hcl *hcl, char operation, const HclValue *a, const HclValue *b);
const HclValue *hcl_number_round(Hcl *hcl, const HclValue *number, bool up);
int hcl_number_compare(const HclValue *a, const HclValue *b);
int hcl_number_sign(const HclValue *number);
bool hcl_number_is_whole(const HclValue *number);

/* With no exponent, and the fewest digits that read back as the same number. */
void hcl_number_add_text(Hcl *hcl, Buf *out, const HclValue *number);
/* Without the sign, as printf's e, f or g. A negative precision means the fewest digits, and needs g. */
void hcl_number_add_real(Hcl *hcl, Buf *out, const HclValue *number, char style, int precision);
/* The digits of a whole number, without the sign. */
void hcl_number_add_digits(Buf *out, const HclValue *number, int base);
