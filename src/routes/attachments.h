/* Whether the graphs that a graph has attached can serve it. */
#ifndef ROUTES_ATTACHMENTS_H
#define ROUTES_ATTACHMENTS_H

#include "service/call.h"

/* For the call's revision, whose attachments came written in its document. */
fg_status attachments_check(call *self);

#endif
