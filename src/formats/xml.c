#include "formats/xml.h"

#include <expat.h>
#include <strings.h>

#include "base/memory.h"

enum {
    MOST_DEPTH = 64,
    EXPAT_BYTES_PER_BYTE = 4, /* its own copy of the file, and its pools of names and values */
};

typedef struct {
    fg_context *context;
    fg_arena *arena;
    XML_Parser parser;
    fg_status status;
    fg_xml *open; /* the innermost element that has not ended */
    int depth;
    char *text; /* since the last tag */
    size_t text_length, text_capacity;
    long text_line;
} reader;

static long current_line(const reader *in) {
    return (long)XML_GetCurrentLineNumber(in->parser);
}

/* Expat may still call a handler or two after it has been stopped. */
static void note(reader *in, fg_status status) {
    if (status != FG_OK) {
        in->status = status;
        XML_StopParser(in->parser, XML_FALSE);
    }
}

static fg_status open_element(reader *in, const char *name, const char **attributes) {
    if (++in->depth > MOST_DEPTH) {
        return FG_FAIL_AT(in->context, current_line(in), FG_MALFORMED,
                          "elements are nested more than %d deep", MOST_DEPTH);
    }
    size_t count = 0;
    while (attributes[count]) {
        count++;
    }
    FG_TRY(fg_spend(in->context, 300 + 100 * (double)count));
    fg_xml *element = FG_TAKE(in->arena, fg_xml, 1);
    const char **kept = FG_ZEROS(in->arena, const char *, count + 1);
    FG_TRY(in->arena->status);
    for (size_t i = 0; i < count; i++) {
        kept[i] = fg_arena_text(in->arena, attributes[i], strlen(attributes[i]));
    }
    fg_xml *parent = in->open;
    const long line = current_line(in);
    *element = (fg_xml){.name = fg_arena_text(in->arena, name, strlen(name)),
                        .line = line,
                        .attributes = kept,
                        .text = {"", 0, line},
                        .parent = parent};
    *(parent->last ? &parent->last->next : &parent->first) = element;
    parent->last = element;
    in->open = element;
    in->text_length = 0;
    return in->arena->status;
}

static fg_status close_element(reader *in) {
    if (!in->open->first && in->text_length > 0) {
        const char *text = fg_arena_text(in->arena, in->text, in->text_length);
        in->open->text = (fg_span){text, in->text_length, in->text_line};
    }
    in->open = in->open->parent;
    in->depth--;
    in->text_length = 0;
    return in->arena->status;
}

static fg_status add_text(reader *in, const char *text, size_t length) {
    FG_TRY(fg_spend(in->context, 20 + (double)length));
    if (in->open->first) {
        return FG_OK;
    }
    in->text = fg_arena_grow(in->arena, in->text, &in->text_capacity, in->text_length + length, 1);
    FG_TRY(in->arena->status);
    in->text_line = in->text_length == 0 ? current_line(in) : in->text_line;
    memcpy(in->text + in->text_length, text, length);
    in->text_length += length;
    return FG_OK;
}

static void on_start(void *user, const char *name, const char **attributes) {
    reader *in = user;
    note(in, in->status == FG_OK ? open_element(in, name, attributes) : FG_OK);
}

static void on_end(void *user, const char *name) {
    reader *in = user;
    (void)name;
    note(in, in->status == FG_OK ? close_element(in) : FG_OK);
}

static void on_text(void *user, const char *text, int length) {
    reader *in = user;
    note(in, in->status == FG_OK ? add_text(in, text, (size_t)length) : FG_OK);
}

static void on_entity(void *user, const char *name, int is_parameter, const char *value, int length,
                      const char *base, const char *system, const char *public,
                      const char *notation) {
    reader *in = user;
    (void)is_parameter, (void)value, (void)length, (void)base, (void)system, (void)public,
        (void)notation;
    note(in, FG_FAIL_AT(in->context, current_line(in), FG_MALFORMED,
                        "the entity \"%.80s\" is declared; write its text out instead", name));
}

/* Expat passes over an entity that an external DTD might declare. */
static void on_unknown_entity(void *user, const char *name, int is_parameter) {
    reader *in = user;
    note(in, is_parameter || in->status != FG_OK
                 ? FG_OK
                 : FG_FAIL_AT(in->context, current_line(in), FG_MALFORMED,
                              "the entity \"%.80s\" is unknown; write its text out instead", name));
}

/* JavaBayes starts with <?XML VERSION="1.0"?>, from before the standard settled on lower case. */
static fg_file without_early_declaration(fg_file file) {
    const bool early = file.size > 5 && memcmp(file.bytes, "<?XML", 5) == 0;
    const char *close = early ? memchr(file.bytes, '>', file.size) : NULL;
    return close ? (fg_file){close + 1, file.size - (size_t)(close + 1 - file.bytes)} : file;
}

/* Expat copies what it is fed, and starts a token afresh if a piece cuts it. So the pieces are
 * small beside the file, and few. */
static bool feed(XML_Parser parser, fg_file file) {
    enum { LEAST_PIECE = 64 << 10, MOST_PIECES = 16 };
    const size_t piece = fg_max_size(LEAST_PIECE, file.size / MOST_PIECES);
    for (; file.size > piece; file.bytes += piece, file.size -= piece) {
        if (XML_Parse(parser, file.bytes, (int)piece, XML_FALSE) != XML_STATUS_OK) {
            return false;
        }
    }
    return XML_Parse(parser, file.bytes, (int)file.size, XML_TRUE) == XML_STATUS_OK;
}

static fg_status refuse(const reader *in, enum XML_Error fault) {
    return fault == XML_ERROR_NO_MEMORY
               ? FG_FAIL(&in->context->error, FG_OVERLOADED, "there is no memory to read XML")
               : FG_FAIL_AT(in->context, current_line(in), FG_MALFORMED, "this is not XML: %s",
                            XML_ErrorString(fault));
}

static fg_status parse(reader *in, fg_file file) {
    in->parser = XML_ParserCreate(NULL);
    if (!in->parser) {
        return refuse(in, XML_ERROR_NO_MEMORY);
    }
    XML_SetUserData(in->parser, in);
    XML_SetElementHandler(in->parser, on_start, on_end);
    XML_SetCharacterDataHandler(in->parser, on_text);
    XML_SetEntityDeclHandler(in->parser, on_entity);
    XML_SetSkippedEntityHandler(in->parser, on_unknown_entity);
    if (!feed(in->parser, file) && in->status == FG_OK) {
        in->status = refuse(in, XML_GetErrorCode(in->parser));
    }
    XML_ParserFree(in->parser);
    return in->status;
}

fg_status fg_xml_read(fg_context *context, fg_file file, const char *root_name, fg_arena *arena,
                      const fg_xml **root) {
    fg_xml *document = FG_ZEROS(arena, fg_xml, 1);
    FG_TRY(arena->status);
    FG_TRY(fg_spend(context, (double)file.size));
    const size_t held = fg_multiply_sizes(file.size, EXPAT_BYTES_PER_BYTE);
    FG_TRY(fg_budget_reserve(context->budget, held, &context->error));
    reader in = {.context = context, .arena = arena, .open = document};
    const fg_status status = parse(&in, without_early_declaration(file));
    fg_budget_return(context->budget, held);
    FG_TRY(status);
    *root = document->first;
    if (!fg_xml_is(*root, root_name)) {
        return FG_FAIL_AT(context, (*root)->line, FG_MALFORMED, "expected <%s>, but found <%.80s>",
                          root_name, (*root)->name);
    }
    return FG_OK;
}

bool fg_xml_is(const fg_xml *element, const char *name) {
    return strcasecmp(element->name, name) == 0;
}

const char *fg_xml_attribute(const fg_xml *element, const char *name) {
    for (const char **pair = element->attributes; *pair; pair += 2) {
        if (strcasecmp(pair[0], name) == 0) {
            return pair[1];
        }
    }
    return NULL;
}

static const fg_xml *first_named(const fg_xml *element, const char *name) {
    while (element && !fg_xml_is(element, name)) {
        element = element->next;
    }
    return element;
}

const fg_xml *fg_xml_child(const fg_xml *element, const char *name) {
    return first_named(element->first, name);
}

fg_status fg_xml_only_child(fg_context *context, const fg_xml *element, const char *name,
                            const fg_xml **child) {
    *child = fg_xml_child(element, name);
    if (!*child) {
        return FG_FAIL_AT(context, element->line, FG_INVALID, "this <%.80s> has no <%s>",
                          element->name, name);
    }
    const fg_xml *second = first_named((*child)->next, name);
    if (second) {
        return FG_FAIL_AT(context, second->line, FG_INVALID, "<%.80s> takes only one <%s>",
                          element->name, name);
    }
    return FG_OK;
}

fg_scanner fg_xml_words(fg_context *context, const fg_xml *element) {
    static const fg_syntax syntax = {'\0', ""};
    return fg_scan(context, element->text, &syntax);
}

fg_status fg_xml_unsupported(fg_context *context, const fg_xml *element) {
    return FG_FAIL_AT(context, element->line, FG_INVALID, "<%.80s> is not supported within <%.80s>",
                      element->name, element->parent->name);
}
