openapi: 3.1.0
info:
  title: factord
  version: 0.1.0
  license: {name: MIT, identifier: MIT}
  description: |
    Named factor graphs, kept on disk and served for inference and learning.

    **Arguments.** Unknown and repeated fields are refused, and `null` counts as absent. A field
    that is a number, a boolean, a word or a list of references may be given in the query instead of
    the body. A lone item stands for a list of one. Every call on a graph takes `deadline_ms`.

    **Numbers** in replies read back as the same doubles. One that does not exist is `null`.

    **Large arrays.** With the header `Inference-Header-Content-Length: N`, a body is N bytes of JSON
    and then raw little-endian, row-major data. Any array in the JSON may then be a `RawArray`.
    `Accept: application/octet-stream` asks for a reply in that form.

    **Writes** are atomic, and on disk before they are answered. A refused call changes nothing.

    **Jobs.** With `Prefer: respond-async`, a call that reads or writes a graph answers 202 with a
    job. Otherwise, hanging up cancels the call.
servers:
  - url: /
security:
  - {}
  - token: []
tags:
  - {name: graphs, description: "Creating, editing and exporting graphs"}
  - {name: inference, description: Calls that change nothing}
  - {name: messages, description: Message passing by hand}
  - {name: learning, description: Parameters and their optimisers}
  - {name: activity, description: "Jobs, events and history"}
  - {name: shards, description: Many servers behind one proxy}
  - {name: server, description: The server about itself}

paths:
  /v1/graphs:
    get:
      operationId: list_graphs
      tags: [graphs]
      summary: List the graphs that the caller may read, by name
      parameters:
        - {name: prefix, in: query, schema: {type: string}}
        - name: deleted
          in: query
          description: List instead the names whose graphs are gone, each with its last revision.
          schema: {type: boolean, default: false}
        - name: local
          in: query
          description: Leave out the other shards.
          schema: {type: boolean, default: false}
      responses:
        "200":
          description: The graphs.
          content:
            application/json:
              schema:
                type: object
                required: [graphs]
                additionalProperties: false
                properties:
                  graphs: {type: array, items: {$ref: "#/components/schemas/Summary"}}
                  unreachable:
                    type: array
                    items: {type: string}
                    description: Shards that did not answer, and whose graphs are left out.
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}:
    parameters:
      - $ref: "#/components/parameters/graph"
    put:
      operationId: put_graph
      tags: [graphs]
      summary: Create a graph from a document, from a file, or as a fork of another
      parameters:
        - name: format
          in: query
          description: The body is a model file in this format, plain or gzipped.
          schema: {type: string, examples: [bif, uai]}
        - name: replace
          in: query
          description: Put it in the place of a graph of that name, atomically.
          schema: {type: boolean, default: false}
        - name: revision
          in: query
          description: Start at this revision, or later, as a graph does that comes from elsewhere.
          schema: {type: integer, minimum: 1, maximum: 1125899906842624}
        - name: from
          in: query
          description: One of `--shards`, whose records of this name come along. `move` sets it.
          schema: {type: string}
        - $ref: "#/components/parameters/NoCreate"
        - $ref: "#/components/parameters/LastRevision"
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/Prefer"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              anyOf:
                - $ref: "#/components/schemas/Graph"
                - $ref: "#/components/schemas/Model"
          application/octet-stream: {}
      responses:
        "200": {$ref: "#/components/responses/Summary"}
        "201": {$ref: "#/components/responses/Summary"}
        "202": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: get_graph
      tags: [graphs]
      summary: Summarise the variables and factors, without their numbers
      responses:
        "200": {$ref: "#/components/responses/Summary"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: delete_graph
      tags: [graphs]
      summary: Delete the graph, and cancel its training
      parameters:
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/IdempotencyKey"
      responses:
        "204": {description: It is gone. Its history remains.}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/export:
    parameters:
      - $ref: "#/components/parameters/graph"
    get:
      operationId: export
      tags: [graphs]
      summary: Give the graph as PUT takes it, with its data and optimiser state
      parameters:
        - name: format
          in: query
          description: A file format.
          schema: {type: string, default: json}
      responses:
        "200":
          description: The graph.
          headers:
            ETag: {$ref: "#/components/headers/ETag"}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Graph"}
            "*/*": {}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/factors:
    parameters:
      - $ref: "#/components/parameters/graph"
    post:
      operationId: edit
      tags: [graphs]
      summary: Remove factors, add variables and factors, and change data, as one edit
      description: >-
        Sending a named variable or factor again does nothing. One that differs from its namesake is
        refused as `exists`, and so is an unnamed twin of a factor, so that evidence never counts
        twice.
      parameters:
        - name: replace
          in: query
          description: What differs from its namesake replaces it.
          schema: {type: boolean, default: false}
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/Prefer"
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                remove: {type: array, items: {type: string}, description: Names of factors.}
                remove_variables:
                  type: array
                  items: {type: string}
                  description: Names of variables that no factor is on once the rest of the edit is made.
                variables: {type: array, items: {$ref: "#/components/schemas/Variable"}}
                factors: {type: array, items: {$ref: "#/components/schemas/Factor"}}
                inputs: {$ref: "#/components/schemas/Wires"}
                outputs: {$ref: "#/components/schemas/Wires"}
                release: {$ref: "#/components/schemas/References"}
                data: {$ref: "#/components/schemas/Data"}
                beliefs: {$ref: "#/components/schemas/References"}
      responses:
        "200": {$ref: "#/components/responses/Written"}
        "202": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/factors/{factor}:
    parameters:
      - $ref: "#/components/parameters/graph"
      - {name: factor, in: path, required: true, schema: {type: string, minLength: 1}}
    delete:
      operationId: remove_factor
      tags: [graphs]
      summary: Remove one factor
      parameters:
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/IdempotencyKey"
      responses:
        "200": {$ref: "#/components/responses/Written"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/clamp:
    parameters:
      - $ref: "#/components/parameters/graph"
    post:
      operationId: clamp
      tags: [graphs]
      summary: Merge into the data that all clients share
      description: >-
        `null` over a clamped value is refused unless `release` names that value. With `beliefs` the
        call also infers, and is undone if that fails.
      parameters:
        - $ref: "#/components/parameters/dataFormat"
        - $ref: "#/components/parameters/columns"
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/Prefer"
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                release: {$ref: "#/components/schemas/References"}
                data: {$ref: "#/components/schemas/Data"}
                beliefs: {$ref: "#/components/schemas/References"}
          text/csv:
            schema: {type: string, description: "A column for each variable, a row for each element."}
      responses:
        "200": {$ref: "#/components/responses/Written"}
        "202": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/append:
    parameters:
      - $ref: "#/components/parameters/graph"
    post:
      operationId: append
      tags: [graphs]
      summary: Grow arrays and their plates, add readings, and infer
      description: >-
        One atomic edit, undone if inference fails. `log_evidence` is the log predictive density of
        the new data.
      parameters:
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/Prefer"
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Growth"
              unevaluatedProperties: false
              properties:
                beliefs: {$ref: "#/components/schemas/References"}
                keep:
                  type: integer
                  minimum: 1
                  maximum: 1000000000
                  description: Folds all but about this many of the newest elements into a prior.
      responses:
        "200": {$ref: "#/components/responses/Answer"}
        "202": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/infer:
    parameters:
      - $ref: "#/components/parameters/graph"
    post:
      operationId: infer
      tags: [inference]
      summary: Answer under private data, or for each of many cases
      parameters:
        - $ref: "#/components/parameters/dataFormat"
        - $ref: "#/components/parameters/columns"
        - $ref: "#/components/parameters/Prefer"
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Question"
              unevaluatedProperties: false
              properties:
                cases: {$ref: "#/components/schemas/Cases"}
                append:
                  $ref: "#/components/schemas/Growth"
                  unevaluatedProperties: false
                  description: A forecast. The arrays grow for this call alone.
                packed:
                  type: boolean
                  description: Moves the beliefs of single discrete elements to `packed`.
                joint:
                  $ref: "#/components/schemas/References"
                  description: Asks for one belief over all these, and then for no others by default.
                beliefs:
                  $ref: "#/components/schemas/References"
                  description: By default, every variable.
                quantiles: {$ref: "#/components/schemas/Quantiles"}
                seed: {$ref: "#/components/schemas/Seed"}
          text/csv:
            schema: {type: string, description: "A column for each variable, a row for each case."}
      responses:
        "200":
          description: An answer, or one for each case.
          headers:
            ETag: {$ref: "#/components/headers/ETag"}
          content:
            application/json:
              schema:
                anyOf:
                  - $ref: "#/components/schemas/Answer"
                  - $ref: "#/components/schemas/CaseAnswers"
            application/octet-stream: {}
            text/csv: {}
        "202": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/map:
    parameters:
      - $ref: "#/components/parameters/graph"
    post:
      operationId: map
      tags: [inference]
      summary: Give the most probable joint assignment, under private data
      parameters:
        - $ref: "#/components/parameters/Prefer"
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Question"
              unevaluatedProperties: false
              properties:
                variables:
                  $ref: "#/components/schemas/References"
                  description: By default, every variable.
                seed: {$ref: "#/components/schemas/Seed"}
      responses:
        "200":
          description: The assignment.
          content:
            application/json:
              schema:
                type: object
                required: [revision, report, energy, assignment]
                additionalProperties: false
                properties:
                  revision: {$ref: "#/components/schemas/Revision"}
                  report: {$ref: "#/components/schemas/Report"}
                  energy:
                    $ref: "#/components/schemas/Number"
                    description: Minus the log of the product of the factors there.
                  assignment:
                    type: object
                    description: By reference, as data takes it, with labels where states have them.
            application/octet-stream: {}
        "202": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/sample:
    parameters:
      - $ref: "#/components/parameters/graph"
    post:
      operationId: sample
      tags: [inference]
      summary: Give joint draws, under private data
      parameters:
        - $ref: "#/components/parameters/Prefer"
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Question"
              unevaluatedProperties: false
              properties:
                variables:
                  $ref: "#/components/schemas/References"
                  description: By default, every variable.
                count: {type: integer, minimum: 1, maximum: 1000000000, default: 1}
                labels:
                  type: boolean
                  default: true
                  description: If false, states are given by number, which is faster for many draws.
                seed:
                  $ref: "#/components/schemas/Seed"
                  description: By default, a new one each time.
      responses:
        "200":
          description: The draws.
          content:
            application/json:
              schema:
                type: object
                required: [revision, report, seed, samples]
                additionalProperties: false
                properties:
                  revision: {$ref: "#/components/schemas/Revision"}
                  report: {$ref: "#/components/schemas/Report"}
                  seed: {$ref: "#/components/schemas/Seed"}
                  samples:
                    type: object
                    description: As a map's `assignment`, but with a leading axis of draws.
                  latent:
                    type: object
                    description: Likewise, an open model's latent part, unless `variables` was given.
            application/octet-stream: {}
        "202": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/information:
    parameters:
      - $ref: "#/components/parameters/graph"
    post:
      operationId: information
      tags: [inference]
      summary: Rank candidate observations by what they would tell
      parameters:
        - $ref: "#/components/parameters/Prefer"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Question"
              unevaluatedProperties: false
              required: [about, candidates]
              properties:
                about:
                  $ref: "#/components/schemas/References"
                  description: What to learn about; all the elements count together.
                candidates:
                  $ref: "#/components/schemas/References"
                  description: Each element is one candidate.
                cost: {description: "A number above zero for each candidate."}
                append:
                  $ref: "#/components/schemas/Growth"
                  unevaluatedProperties: false
                  description: The arrays grow for this call alone.
                samples:
                  type: integer
                  minimum: 2
                  maximum: 65536
                  description: Of `about`, where it is sampled. By default, as many as the gains need.
                seed: {$ref: "#/components/schemas/Seed"}
      responses:
        "200":
          description: The gains, in the order of the candidates.
          content:
            application/json:
              schema:
                type: object
                required: [revision, gain, best, best_index, report]
                additionalProperties: false
                properties:
                  revision: {$ref: "#/components/schemas/Revision"}
                  gain:
                    type: array
                    items: {$ref: "#/components/schemas/Number"}
                    description: Mutual information in nats; null where it is unbounded.
                  standard_error:
                    type: array
                    items: {type: number}
                    description: Only where the gains were sampled.
                  best: {type: string, description: The candidate with the most gain for its cost.}
                  best_index: {type: integer}
                  report: {$ref: "#/components/schemas/Report"}
            application/octet-stream: {}
        "202": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/plan:
    parameters:
      - $ref: "#/components/parameters/graph"
    post:
      operationId: plan
      tags: [inference]
      summary: Say how `infer` would go about a question, and at what cost, without running it
      parameters:
        - $ref: "#/components/parameters/Prefer"
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Question"
              unevaluatedProperties: false
              properties:
                beliefs:
                  $ref: "#/components/schemas/References"
                  description: By default, every variable.
      responses:
        "200":
          description: A step for each part of the graph.
          content:
            application/json:
              schema:
                type: object
                required: [revision, plan]
                additionalProperties: false
                properties:
                  revision: {$ref: "#/components/schemas/Revision"}
                  plan:
                    type: array
                    items:
                      type: object
                      required: [method, exact, unknowns, seconds, bytes]
                      additionalProperties: false
                      properties:
                        method: {type: string}
                        reason: {type: string}
                        variable: {type: string, description: One of the part's.}
                        exact: {type: boolean}
                        unknowns: {type: integer, description: Elements.}
                        seconds: {$ref: "#/components/schemas/Number"}
                        bytes: {$ref: "#/components/schemas/Number"}
            application/octet-stream: {}
        "202": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/beliefs:
    parameters:
      - $ref: "#/components/parameters/graph"
    get:
      operationId: beliefs
      tags: [inference]
      summary: Give marginals under the shared data
      parameters:
        - name: variables
          in: query
          description: References, separated by commas. By default, every variable.
          schema: {type: string, examples: ["rain,level[-1]"]}
        - {name: format, in: query, schema: {enum: [json, csv], default: json}}
        - {name: quantiles, in: query, explode: false, schema: {$ref: "#/components/schemas/Quantiles"}}
        - {name: seed, in: query, schema: {$ref: "#/components/schemas/Seed"}}
        - $ref: "#/components/parameters/source"
        - $ref: "#/components/parameters/method"
        - $ref: "#/components/parameters/schedule"
        - $ref: "#/components/parameters/damping"
        - $ref: "#/components/parameters/tolerance"
        - $ref: "#/components/parameters/max_sweeps"
        - $ref: "#/components/parameters/deadline_ms"
      responses:
        "200":
          description: An answer.
          headers:
            ETag: {$ref: "#/components/headers/ETag"}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Answer"}
            application/octet-stream: {}
            text/csv: {}
        "414": {description: "The request's head is over 15 KiB. Use `POST /infer` for long lists."}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/free-energy:
    parameters:
      - $ref: "#/components/parameters/graph"
    get:
      operationId: free_energy
      tags: [inference]
      summary: Give the free energy and its parts
      description: "`free_energy` = `energy` + `loss` - `entropy`, in nats."
      parameters:
        - name: by
          in: query
          description: Also give each factor's share, or that of each part of a composed model.
          schema: {enum: [factor, part]}
        - $ref: "#/components/parameters/source"
        - $ref: "#/components/parameters/method"
        - $ref: "#/components/parameters/schedule"
        - $ref: "#/components/parameters/damping"
        - $ref: "#/components/parameters/tolerance"
        - $ref: "#/components/parameters/max_sweeps"
        - $ref: "#/components/parameters/deadline_ms"
      responses:
        "200":
          description: The free energy.
          content:
            application/json:
              schema:
                type: object
                required: [revision, free_energy, report, energy, entropy, loss]
                additionalProperties: false
                properties:
                  revision: {$ref: "#/components/schemas/Revision"}
                  free_energy: {$ref: "#/components/schemas/Number"}
                  report: {$ref: "#/components/schemas/Report"}
                  energy: {$ref: "#/components/schemas/Number"}
                  entropy: {$ref: "#/components/schemas/Number"}
                  loss: {$ref: "#/components/schemas/Number"}
                  factors:
                    type: object
                    description: By name. A loss has `loss`, and any other factor `energy`.
                    additionalProperties:
                      type: object
                      required: [kind]
                      additionalProperties: false
                      properties:
                        energy: {$ref: "#/components/schemas/Number"}
                        loss: {$ref: "#/components/schemas/Number"}
                        kind: {type: [string, "null"], description: As a report's `free_energy`.}
                  parts:
                    type: object
                    description: By name, with "" for what is in no part. They add up to the whole.
                    additionalProperties:
                      type: object
                      required: [free_energy, energy, entropy, loss]
                      additionalProperties: {$ref: "#/components/schemas/Number"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/step:
    parameters:
      - $ref: "#/components/parameters/graph"
    post:
      operationId: step
      tags: [messages]
      summary: Advance the message store by whole sweeps, and answer from it
      description: Messages take no revision, change no other answer, and end with the process.
      parameters:
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/Prefer"
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                sweeps: {type: integer, minimum: 0, maximum: 1000000000, default: 1}
                reset: {type: boolean, default: false, description: Start from flat messages.}
                beliefs:
                  $ref: "#/components/schemas/References"
                  description: By default, every variable. One that does not exist yet is `null`.
                schedule: {$ref: "#/components/schemas/Schedule"}
                damping: {$ref: "#/components/schemas/Damping"}
                tolerance: {$ref: "#/components/schemas/Tolerance"}
                continuous: {$ref: "#/components/schemas/Continuous"}
                deadline_ms: {$ref: "#/components/schemas/Deadline"}
      responses:
        "200": {$ref: "#/components/responses/Answer"}
        "202": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/messages:
    parameters:
      - $ref: "#/components/parameters/graph"
    get:
      operationId: get_messages
      tags: [messages]
      summary: Read the message store
      parameters:
        - {name: factor, in: query, description: A name., schema: {type: string}}
        - {name: variable, in: query, description: A reference., schema: {type: string}}
        - {name: to, in: query, description: By default both., schema: {enum: [variable, factor]}}
        - {name: offset, in: query, schema: {type: integer, minimum: 0, default: 0}}
        - {name: limit, in: query, schema: {type: integer, minimum: 0, default: 10000}}
      responses:
        "200":
          description: A page of the messages that pass the filter.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Messages"}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: put_messages
      tags: [messages]
      summary: Write messages over those in the store, by directed edge
      parameters:
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Messages"}
      responses:
        "200": {$ref: "#/components/responses/Written"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/gradient:
    parameters:
      - $ref: "#/components/parameters/graph"
    get:
      operationId: gradient
      tags: [learning]
      summary: Give the free energy's derivative in each parameter's value
      parameters:
        - $ref: "#/components/parameters/source"
        - $ref: "#/components/parameters/method"
        - $ref: "#/components/parameters/schedule"
        - $ref: "#/components/parameters/damping"
        - $ref: "#/components/parameters/tolerance"
        - $ref: "#/components/parameters/max_sweeps"
        - $ref: "#/components/parameters/deadline_ms"
      responses:
        "200":
          description: The gradient.
          content:
            application/json:
              schema:
                type: object
                required: [revision, free_energy, report, gradient]
                additionalProperties: false
                properties:
                  revision: {$ref: "#/components/schemas/Revision"}
                  free_energy: {$ref: "#/components/schemas/Number"}
                  report: {$ref: "#/components/schemas/Report"}
                  gradient: {$ref: "#/components/schemas/Values"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/parameters:
    parameters:
      - $ref: "#/components/parameters/graph"
    get:
      operationId: get_parameters
      tags: [learning]
      summary: Give every parameter's stored value
      responses:
        "200":
          description: The parameters.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Parameters"}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: put_parameters
      tags: [learning]
      summary: Set parameters, and clear their optimisers' state
      parameters:
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        content:
          application/json:
            schema:
              anyOf:
                - $ref: "#/components/schemas/Values"
                - $ref: "#/components/schemas/Parameters"
      responses:
        "200": {$ref: "#/components/responses/Written"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/optimise:
    parameters:
      - $ref: "#/components/parameters/graph"
    post:
      operationId: optimise
      tags: [learning]
      summary: Take a set number of optimiser steps, by default one
      description: Other writes to the graph wait for it.
      parameters:
        - $ref: "#/components/parameters/dataFormat"
        - $ref: "#/components/parameters/columns"
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/Prefer"
      requestBody: {$ref: "#/components/requestBodies/Training"}
      responses:
        "200": {$ref: "#/components/responses/Trained"}
        "202": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/statistics:
    parameters:
      - $ref: "#/components/parameters/graph"
    post:
      operationId: statistics
      tags: [learning]
      summary: Give what some cases add to an optimiser step
      description: Such vectors add up, and `/optimise` takes their sum.
      parameters:
        - $ref: "#/components/parameters/dataFormat"
        - $ref: "#/components/parameters/columns"
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                cases: {$ref: "#/components/schemas/Cases"}
                method: {$ref: "#/components/schemas/Method"}
                schedule: {$ref: "#/components/schemas/Schedule"}
                damping: {$ref: "#/components/schemas/Damping"}
                tolerance: {type: number, minimum: 0}
                max_sweeps: {type: integer, minimum: 0}
      responses:
        "200":
          description: The statistics.
          content:
            application/json:
              schema:
                type: object
                required: [revision, statistics]
                additionalProperties: false
                properties:
                  revision: {$ref: "#/components/schemas/Revision"}
                  statistics: {type: array, items: {type: number}}
            application/octet-stream: {}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/train:
    parameters:
      - $ref: "#/components/parameters/graph"
    post:
      operationId: train
      tags: [learning]
      summary: Take optimiser steps until converged, from the current values
      description: >-
        It works on a snapshot, and publishes the parameters when it ends or is stopped. Meanwhile
        data and factors may be added; writes that set parameters, or remove or replace factors, are
        refused as `busy`.
      parameters:
        - $ref: "#/components/parameters/dataFormat"
        - $ref: "#/components/parameters/columns"
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/Prefer"
      requestBody: {$ref: "#/components/requestBodies/Training"}
      responses:
        "200": {$ref: "#/components/responses/Trained"}
        "202": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/inferencer:
    parameters:
      - $ref: "#/components/parameters/graph"
    put:
      operationId: attach_inferencer
      summary: Attach a copy of another graph as the Inferencer, which shapes belief propagation
      tags: [learning]
      parameters:
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [graph]
              additionalProperties: false
              properties:
                graph: {type: string}
      responses:
        "200": {$ref: "#/components/responses/Written"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: detach_inferencer
      summary: Detach the Inferencer, if there is one
      tags: [learning]
      parameters:
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/IdempotencyKey"
      responses:
        "200": {$ref: "#/components/responses/Written"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/optimizer:
    parameters:
      - $ref: "#/components/parameters/graph"
    put:
      operationId: attach_optimizer
      summary: Attach a copy of another graph as the Optimizer, which shapes optimiser steps
      tags: [learning]
      parameters:
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [graph]
              additionalProperties: false
              properties:
                graph: {type: string}
      responses:
        "200": {$ref: "#/components/responses/Written"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: detach_optimizer
      summary: Detach the Optimizer, if there is one
      tags: [learning]
      parameters:
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/IdempotencyKey"
      responses:
        "200": {$ref: "#/components/responses/Written"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/teach:
    parameters:
      - $ref: "#/components/parameters/graph"
    post:
      operationId: teach
      tags: [learning]
      summary: Train this graph, an Inferencer, on other graphs
      description: Like `train`, it works on a snapshot and publishes the parameters when it ends.
      parameters:
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/Prefer"
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [graphs]
              additionalProperties: false
              properties:
                graphs:
                  type: array
                  items:
                    oneOf:
                      - {type: string}
                      - type: object
                        required: [graph]
                        additionalProperties: false
                        properties:
                          graph: {type: string}
                          weight: {type: number, minimum: 0, default: 1}
                for: {enum: [accuracy, speed], default: accuracy}
                truth:
                  $ref: "#/components/schemas/Method"
                  description: Whose marginals are the right ones; by default `exact`.
                steps: {type: integer, minimum: 0, default: 100}
                tolerance: {type: number, minimum: 0, description: Of the training.}
                batch: {type: integer, minimum: 0, description: Graphs in each step; 0 is all.}
                seed: {type: integer, minimum: 0}
                parameters: {type: array, items: {type: string}, description: Those that move.}
                schedule: {$ref: "#/components/schemas/Schedule"}
                damping: {$ref: "#/components/schemas/Damping"}
                residual: {$ref: "#/components/schemas/Tolerance"}
                max_sweeps: {type: integer, minimum: 1}
                deadline_ms: {$ref: "#/components/schemas/Deadline"}
      responses:
        "200":
          description: What was learned.
          content:
            application/json:
              schema:
                type: object
                required: [revision, objective, stopped, parameters, steps, trace]
                additionalProperties: false
                properties:
                  revision: {$ref: "#/components/schemas/Revision"}
                  objective: {type: [number, "null"], description: "With `batch`, of the last one."}
                  stopped: {enum: [converged, steps, deadline, cancelled, diverged, stalled]}
                  parameters: {type: object}
                  steps: {type: integer}
                  trace: {type: array, items: {type: [number, "null"]}}
            application/octet-stream: {}
        "202": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/messages/explain:
    parameters:
      - $ref: "#/components/parameters/graph"
    post:
      operationId: explain
      tags: [messages]
      summary: Find the message that would give a variable a marginal under belief propagation
      parameters:
        - $ref: "#/components/parameters/Prefer"
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [variable, marginal]
              additionalProperties: false
              properties:
                variable: {$ref: "#/components/schemas/Reference"}
                marginal: {type: object, description: "`probs`, or `mean` and `cov`."}
                schedule: {$ref: "#/components/schemas/Schedule"}
                damping: {$ref: "#/components/schemas/Damping"}
                tolerance: {$ref: "#/components/schemas/Tolerance"}
                max_sweeps: {type: integer, minimum: 1}
                deadline_ms: {$ref: "#/components/schemas/Deadline"}
      responses:
        "200":
          description: The message.
          content:
            application/json:
              schema:
                type: object
                required: [revision, message, report]
                additionalProperties: false
                properties:
                  revision: {$ref: "#/components/schemas/Revision"}
                  message: {type: object, description: "`probs`, or `precision` and `shift`."}
                  report: {$ref: "#/components/schemas/Report"}
            application/octet-stream: {}
        "202": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/optimizer/explain:
    parameters:
      - $ref: "#/components/parameters/graph"
    post:
      operationId: explain_update
      tags: [learning]
      summary: Give the parameters from which one step would make an update
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [update]
              properties:
                update: {$ref: "#/components/schemas/Values"}
      responses:
        "200":
          description: The parameters.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Parameters"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/history:
    parameters:
      - $ref: "#/components/parameters/graph"
    get:
      operationId: history
      tags: [activity]
      summary: Say who changed what and when, newest first, even after a deletion
      parameters:
        - name: before
          in: query
          description: Only revisions below this one.
          schema: {$ref: "#/components/schemas/Revision"}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
      responses:
        "200":
          description: Changes, from among the last 1,000.
          content:
            application/json:
              schema:
                type: object
                required: [history]
                additionalProperties: false
                properties:
                  history:
                    type: array
                    items:
                      type: object
                      required: [revision, time, actor, action, detail]
                      additionalProperties: false
                      properties:
                        revision: {$ref: "#/components/schemas/Revision"}
                        time: {type: string, format: date-time}
                        actor: {$ref: "#/components/schemas/Actor"}
                        action: {type: string, description: An operationId.}
                        detail: {type: [string, "null"]}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/events:
    parameters:
      - $ref: "#/components/parameters/graph"
    get:
      operationId: events
      tags: [activity]
      summary: Stream revisions, sweeps and training steps as server-sent events
      description: >-
        The types are `revision`, `deleted`, `sweep` and `step`. Each event's data has `revision` and
        `free_energy`, and `action` if a call caused it; the last two types add `done`, `total` and
        `residual`. A stream starts with the current revision, unless it can resume after
        `Last-Event-ID`. A reader that falls 4,096 events behind is dropped.
      parameters:
        - {name: Last-Event-ID, in: header, schema: {type: string}}
      responses:
        "200":
          description: A stream without end.
          content:
            text/event-stream: {}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/jobs:
    parameters:
      - $ref: "#/components/parameters/graph"
    get:
      operationId: list_jobs
      tags: [activity]
      summary: List the jobs that write to the graph, and the caller's own reads
      responses:
        "200":
          description: The jobs, oldest first.
          content:
            application/json:
              schema:
                type: object
                required: [jobs]
                additionalProperties: false
                properties:
                  jobs: {type: array, items: {$ref: "#/components/schemas/Job"}}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/jobs/{job}:
    parameters:
      - $ref: "#/components/parameters/graph"
      - $ref: "#/components/parameters/job"
    get:
      operationId: get_job
      tags: [activity]
      summary: Give a job's state and progress
      responses:
        "200": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: cancel_job
      tags: [activity]
      summary: Cancel a running job, dropping its work, or forget a finished one
      responses:
        "200": {$ref: "#/components/responses/Job"}
        "204": {description: "It had finished, and is forgotten."}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/jobs/{job}/stop:
    parameters:
      - $ref: "#/components/parameters/graph"
      - $ref: "#/components/parameters/job"
    post:
      operationId: stop_job
      tags: [activity]
      summary: End a job with its best so far
      responses:
        "200": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/jobs/{job}/result:
    parameters:
      - $ref: "#/components/parameters/graph"
      - $ref: "#/components/parameters/job"
    get:
      operationId: job_result
      tags: [activity]
      summary: Give the reply that the call would have had without a job
      responses:
        "202": {$ref: "#/components/responses/Job"}
        2XX:
          description: The call's own status and body, in the form that it asked for.
          content:
            "*/*": {}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/shard:
    parameters:
      - $ref: "#/components/parameters/graph"
    get:
      operationId: shard
      tags: [shards]
      summary: Name the shard that answers, which through the proxy is the one where the name belongs
      responses:
        "200":
          description: Its `--shard-url`.
          content:
            application/json:
              schema:
                type: object
                required: [shard]
                additionalProperties: false
                properties:
                  shard: {type: string}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/move:
    parameters:
      - $ref: "#/components/parameters/graph"
    post:
      operationId: move
      tags: [shards]
      summary: Copy the graph to another shard and delete it here, with no write in between
      description: Of a deleted graph, the shard that the proxy tries second keeps the last revision.
      parameters:
        - $ref: "#/components/parameters/NoCreate"
        - $ref: "#/components/parameters/LastRevision"
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [to]
              additionalProperties: false
              properties:
                to: {type: string, description: One of `--shards`.}
      responses:
        "200":
          description: It is there now.
          content:
            application/json:
              schema:
                type: object
                required: [from, to]
                additionalProperties: false
                properties:
                  from: {type: string}
                  to: {type: string}
        default: {$ref: "#/components/responses/Problem"}

  /v1/graphs/{graph}/records:
    parameters:
      - $ref: "#/components/parameters/graph"
    get:
      operationId: records
      tags: [shards]
      summary: Give what follows the graph in a move, for the shard that takes it
      description: Needs a token that may write. The contents are the servers' own affair.
      responses:
        "200":
          description: Its history, the replies under its idempotency keys, and its message store.
          content:
            application/octet-stream: {}
        default: {$ref: "#/components/responses/Problem"}

  /v1/factor-types:
    get:
      operationId: factor_types
      tags: [server]
      summary: Describe each factor type's channels, edge directions and polarities
      responses:
        "200":
          description: The catalogue.
          content:
            application/json:
              schema:
                type: object
                required: [factor_types]
                additionalProperties: false
                properties:
                  factor_types: {type: array, items: {$ref: "#/components/schemas/FactorType"}}
        default: {$ref: "#/components/responses/Problem"}

  /v1/health:
    get:
      operationId: health
      tags: [server]
      summary: Say that the server is alive
      security: []
      responses:
        "200": {$ref: "#/components/responses/Health"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/ready:
    get:
      operationId: ready
      tags: [server]
      summary: Say that its graphs are loaded and that it is not shutting down
      security: []
      responses:
        "200": {$ref: "#/components/responses/Health"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/openapi.yaml:
    get:
      operationId: openapi
      tags: [server]
      summary: Give this document
      security: []
      responses:
        "200":
          description: This document.
          content:
            application/yaml: {}
        default: {$ref: "#/components/responses/Problem"}

  /metrics:
    get:
      operationId: metrics
      tags: [server]
      summary: Give counts and gauges for Prometheus
      responses:
        "200":
          description: The text exposition format.
          content:
            text/plain: {}
        default: {$ref: "#/components/responses/Problem"}

  /:
    get:
      operationId: dashboard
      tags: [server]
      summary: Give the dashboard's page
      security: []
      responses:
        "200":
          description: The page.
          content:
            text/html: {}
        default: {$ref: "#/components/responses/Problem"}

  /dashboard/{file}:
    get:
      operationId: dashboard_file
      tags: [server]
      summary: Give one of the page's files
      security: []
      parameters:
        - {name: file, in: path, required: true, schema: {type: string, minLength: 1, examples: [main.js]}}
      responses:
        "200":
          description: The file.
          content:
            "*/*": {}
        default: {$ref: "#/components/responses/Problem"}

components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: Needed if the server was started with --tokens.

  headers:
    ETag:
      description: The revision, in quotes.
      schema: {type: string}

  parameters:
    graph:
      name: graph
      in: path
      required: true
      schema: {type: string, pattern: "^[A-Za-z0-9_:@~-][A-Za-z0-9_.:@~-]{0,127}$"}
    job: {name: job, in: path, required: true, schema: {type: string, minLength: 1}}
    NoCreate:
      name: Factord-No-Create
      in: header
      description: >-
        Refuse as `not_found` unless the graph exists, and give a deleted one's last revision as
        `Factord-Last-Revision`. A proxy over shards sets it.
      schema: {type: string}
    LastRevision:
      name: Factord-Last-Revision
      in: header
      description: The name's revisions carry on from this one. A proxy over shards passes it on.
      schema: {type: integer, minimum: 1, maximum: 1125899906842624}
    IfMatch:
      name: If-Match
      in: header
      description: Refuse the write as `stale_revision` unless the graph is at this revision.
      schema: {type: string, examples: ['"3"']}
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      description: >-
        A repeat of the request with the same key gets the first reply, with `Idempotent-Replayed`,
        for 24 hours and across restarts.
      schema: {type: string, minLength: 1, maxLength: 255}
    Prefer:
      name: Prefer
      in: header
      description: Answer at once with a job.
      schema: {enum: [respond-async]}
    dataFormat:
      name: format
      in: query
      description: "The body is a file of data in this format. `Content-Type: text/csv` implies `csv`."
      schema: {type: string, examples: [csv, evid]}
    columns:
      name: columns
      in: query
      description: The file's columns that hold data, separated by commas. By default, all.
      schema: {type: string}
    source:
      name: source
      in: query
      description: Answer afresh, or from the message store as `step` left it.
      schema: {enum: [planner, messages], default: planner}
    method: {name: method, in: query, schema: {$ref: "#/components/schemas/Method"}}
    schedule: {name: schedule, in: query, schema: {$ref: "#/components/schemas/Schedule"}}
    damping: {name: damping, in: query, schema: {$ref: "#/components/schemas/Damping"}}
    tolerance: {name: tolerance, in: query, schema: {$ref: "#/components/schemas/Tolerance"}}
    max_sweeps: {name: max_sweeps, in: query, schema: {$ref: "#/components/schemas/MaxSweeps"}}
    deadline_ms: {name: deadline_ms, in: query, schema: {$ref: "#/components/schemas/Deadline"}}

  requestBodies:
    Training:
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            properties:
              steps: {type: integer, minimum: 0, maximum: 10000000, description: The most in a run.}
              tolerance:
                type: number
                minimum: 0
                description: Converged when less than this share of the objective is left to gain.
              seed: {$ref: "#/components/schemas/Seed"}
              restarts:
                type: integer
                minimum: 0
                maximum: 10000
                description: Further runs from fresh starts, of which the best is kept.
              parameters:
                type: array
                items: {type: string}
                description: Those that move. By default, all that are not clamped.
              cases: {$ref: "#/components/schemas/Cases"}
              batch: {type: integer, minimum: 0, description: "Cases, or rows of arrays, in each step; 0 for all."}
              learn:
                type: array
                items: {type: string}
                description: Factors whose constant tables are refitted in place.
              pseudocount: {type: number, minimum: 0, description: Added to those tables' counts.}
              standard_errors: {type: boolean, default: false}
              statistics:
                description: In place of `cases`, for one step. A sum of what `/statistics` gave.
              method: {$ref: "#/components/schemas/Method"}
              schedule: {$ref: "#/components/schemas/Schedule"}
              damping: {$ref: "#/components/schemas/Damping"}
              max_sweeps: {$ref: "#/components/schemas/MaxSweeps"}
              continuous: {$ref: "#/components/schemas/Continuous"}
              deadline_ms: {$ref: "#/components/schemas/Deadline"}
        text/csv:
          schema: {type: string, description: "A column for each variable, a row for each case."}

  responses:
    Problem:
      description: A refusal. 503 comes with `Retry-After`.
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    Summary:
      description: The graph. Only a GET of one graph lists its variables and factors.
      headers:
        ETag: {$ref: "#/components/headers/ETag"}
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Summary"}
    Written:
      description: The revision now, and an answer if `beliefs` were asked for.
      headers:
        ETag: {$ref: "#/components/headers/ETag"}
      content:
        application/json:
          schema:
            type: object
            required: [revision]
            additionalProperties: false
            properties:
              revision: {$ref: "#/components/schemas/Revision"}
              factors:
                type: array
                items: {type: string}
                description: The name of each factor that was sent, in order.
              free_energy: {$ref: "#/components/schemas/Number"}
              report: {$ref: "#/components/schemas/Report"}
              beliefs: {$ref: "#/components/schemas/Beliefs"}
        application/octet-stream: {}
    Answer:
      description: An answer.
      headers:
        ETag: {$ref: "#/components/headers/ETag"}
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Answer"}
        application/octet-stream: {}
    Trained:
      description: What was learned. The report's `converged` and `reason` are about the training.
      headers:
        ETag: {$ref: "#/components/headers/ETag"}
      content:
        application/json:
          schema:
            type: object
            required: [revision, trained_on, free_energy, report, parameters, steps, trace]
            additionalProperties: false
            properties:
              revision: {$ref: "#/components/schemas/Revision"}
              trained_on:
                $ref: "#/components/schemas/Revision"
                description: The revision whose data it used.
              free_energy:
                $ref: "#/components/schemas/Number"
                description: At the new parameters, summed over the cases.
              objective:
                $ref: "#/components/schemas/Number"
                description: What was lowered, where that is the clamped less the free energy.
              report: {$ref: "#/components/schemas/Report"}
              parameters: {$ref: "#/components/schemas/Values"}
              standard_errors: {$ref: "#/components/schemas/Values"}
              steps: {type: integer}
              trace:
                type: array
                items: {$ref: "#/components/schemas/Number"}
                description: The objective after each step.
        application/octet-stream: {}
    Job:
      description: A job.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Job"}
    Health:
      description: All is well.
      content:
        application/json:
          schema:
            type: object
            required: [status, version]
            additionalProperties: false
            properties:
              status: {const: ok}
              version: {type: string}

  schemas:
    Number: {type: [number, "null"]}
    Revision:
      type: integer
      minimum: 1
      description: Counts changes to structure, data and parameters. It never repeats under a name.
    Actor: {type: [string, "null"], description: The token's holder.}
    Array:
      description: A number, or rectangular lists of them.
      anyOf:
        - $ref: "#/components/schemas/Number"
        - {type: array, items: {type: [number, "null", array]}}
        - $ref: "#/components/schemas/RawArray"
    RawArray:
      type: object
      description: An array in a binary body. NaN, or a state of -1, stands for `null`.
      required: [dtype, shape, offset]
      additionalProperties: false
      properties:
        dtype: {enum: [f64, f32, i32, i64, u8]}
        shape: {type: array, items: {type: integer, minimum: 0}}
        offset: {type: integer, minimum: 0, description: Bytes from the end of the JSON.}
    Values:
      type: object
      description: By name. An array variable's have a leading axis of its count.
      additionalProperties: {$ref: "#/components/schemas/Array"}
    Parameters:
      type: object
      required: [parameters]
      additionalProperties: false
      properties:
        revision: {$ref: "#/components/schemas/Revision"}
        parameters: {$ref: "#/components/schemas/Values"}

    Reference:
      anyOf:
        - {type: string, examples: [x, "x[3]", "x[-1]", "x[1:]", "x[4,0,4]"]}
        - type: object
          description: For long lists. Its belief is keyed by `var`.
          required: [var, index]
          additionalProperties: false
          properties:
            var: {type: string}
            index: {$ref: "#/components/schemas/Array"}
    References: {type: array, items: {$ref: "#/components/schemas/Reference"}}
    Data:
      description: >-
        References to values. A discrete value is a label or an index, `null` is missing, and
        `{"likelihood": [...]}` is soft evidence.
      anyOf:
        - {type: object, examples: [{rain: "yes", "flow[10:12]": [900, null]}]}
        - type: array
          items:
            type: object
            required: [of, value]
            additionalProperties: false
            properties:
              of: {$ref: "#/components/schemas/Reference"}
              value: {}
    Growth:
      type: object
      properties:
        count:
          type: object
          additionalProperties: {type: integer, minimum: 0}
          description: Arrays to their new lengths.
        each:
          type: object
          additionalProperties: {type: object}
          description: >-
            Factors to the new rows of each `each` and index list, keyed by channel or by the name
            in `with`.
        start: {type: object, description: Arrays to where iterative solvers start their new elements.}
        factors: {type: array, items: {$ref: "#/components/schemas/Factor"}}
        release: {$ref: "#/components/schemas/References"}
        data: {$ref: "#/components/schemas/Data"}
    Cases:
      type: array
      description: Independent sets of data that share the parameters, and are not stored.
      items: {$ref: "#/components/schemas/Data"}

    Variable:
      type: object
      required: [name, type]
      properties:
        name: {type: string, minLength: 1, maxLength: 255}
        type: {type: string, examples: [discrete, real, positive, simplex, covariance, pose2, pose3]}
        count: {type: integer, minimum: 0, maximum: 1000000000, description: Makes it an array.}
        shape: {type: array, items: {type: integer, minimum: 1}, description: Of one element.}
        start: {$ref: "#/components/schemas/Array", description: Where iterative solvers start.}
        folded: {type: integer, minimum: 0, description: Elements that `keep` has dropped.}
        states:
          description: Of a discrete variable, their number or their labels.
          anyOf:
            - {type: integer, minimum: 1}
            - {type: array, items: {type: string}}
    Factor:
      type: object
      description: >-
        Its other fields are its type's channels, which `/v1/factor-types` lists. A channel takes a
        reference, a constant, or `{"each": [...]}` with one constant for each factor of the plate.
      required: [type]
      properties:
        type: {type: string, examples: [prior, table, potential, gaussian, constraint, optimiser]}
        name: {type: string, minLength: 1, maxLength: 255}
        folded: {type: integer, minimum: 0, description: Rows that `keep` has dropped.}
    Graph:
      type: object
      additionalProperties: false
      properties:
        variables: {type: array, items: {$ref: "#/components/schemas/Variable"}}
        factors: {type: array, items: {$ref: "#/components/schemas/Factor"}}
        data: {$ref: "#/components/schemas/Data"}
        parameters: {$ref: "#/components/schemas/Values"}
        optimiser_state: {type: object, description: "By parameter, as export gives it."}
        inputs: {$ref: "#/components/schemas/Wires"}
        outputs: {$ref: "#/components/schemas/Wires"}
        parts: {type: object, description: The factors of each part that it was composed from.}
      examples:
        - variables:
            - {name: rain, type: discrete, states: ["yes", "no"]}
            - {name: wet, type: discrete, states: ["yes", "no"]}
          factors:
            - {type: prior, of: rain, probs: [0.2, 0.8]}
            - {type: table, of: wet, given: [rain], probs: [[0.9, 0.1], [0.2, 0.8]]}
    Model:
      type: object
      required: [model]
      additionalProperties: false
      properties:
        model: {$ref: "#/components/schemas/Expression"}
    Expression:
      description: >-
        A graph's name (alone, that is a fork), or one operation on such expressions. `identity`,
        `copy`, `cup` and `cap` take a variable without its name.
      type: [string, object]
      examples:
        - weather
        - {compose: [prior, sensor], by: name, share: [noise]}
        - {tensor: [left, right]}
        - {repeat: transition, times: 100, carry: 1}
        - {part: sensor, name: first}
        - {reveal: weather, variables: [humidity]}
        - {permute: pair, outputs: [b, a]}
        - {marginalise: weather}
        - {identity: {type: real}}
    Wires:
      type: array
      items: {type: string}
      description: Variables, or unbroken slices of them. With these a graph is an open model.
    Summary:
      type: object
      required: [name, revision, variable_count, factor_count]
      additionalProperties: false
      properties:
        name: {type: string}
        revision: {$ref: "#/components/schemas/Revision"}
        variable_count: {type: integer, description: An array counts once.}
        factor_count: {type: integer, description: A plate counts once.}
        shard: {type: string, description: "In a list, the shard that holds it."}
        inputs: {$ref: "#/components/schemas/Wires"}
        outputs: {$ref: "#/components/schemas/Wires"}
        latent: {type: array, items: {type: string}, description: An open model's other unknowns.}
        pure: {type: boolean, description: It has nothing latent.}
        distribution: {type: boolean, description: It has no inputs.}
        closed: {type: boolean, description: It has no inputs and no outputs.}
        parts: {type: [object, "null"], description: The factors of each part.}
        variables:
          type: array
          items:
            $ref: "#/components/schemas/Variable"
            required: [role, observed]
            properties:
              role: {enum: [inferred, observed, parameter]}
              observed: {type: integer, description: Elements that are clamped.}
              soft: {type: integer, description: Elements with soft evidence.}
        factors:
          type: array
          items:
            type: object
            required: [name, type, count, edges]
            properties:
              name: {type: string}
              type: {type: string}
              count: {type: integer, description: Factors in the plate.}
              edges:
                type: array
                items:
                  type: object
                  required: [channel, variable, direction]
                  properties:
                    channel: {type: string}
                    variable: {type: string}
                    direction: {$ref: "#/components/schemas/Direction"}
    Direction: {enum: [emitting, absorbing, bidirectional]}
    FactorType:
      type: object
      required: [name, about, channels, polarities]
      properties:
        name: {type: string}
        about: {type: string}
        channels:
          type: array
          items:
            type: object
            required: [name, about, takes, required, list, by_state]
            properties:
              name: {type: string}
              about: {type: string}
              takes: {type: string, examples: [variable, numbers, word, value]}
              required: {type: boolean}
              list: {type: boolean}
              by_state: {type: boolean}
              direction: {$ref: "#/components/schemas/Direction"}
              words: {type: array, items: {type: string}}
        polarities:
          type: array
          items:
            type: object
            required: [solves, given]
            properties:
              solves: {type: array, items: {type: string}}
              given: {type: array, items: {type: string}}

    Question:
      type: object
      properties:
        data:
          $ref: "#/components/schemas/Data"
          description: Laid over the shared data, for this call alone. `null` hides a value.
        method: {$ref: "#/components/schemas/Method"}
        schedule: {$ref: "#/components/schemas/Schedule"}
        damping: {$ref: "#/components/schemas/Damping"}
        tolerance: {$ref: "#/components/schemas/Tolerance"}
        max_sweeps: {$ref: "#/components/schemas/MaxSweeps"}
        deadline_ms: {$ref: "#/components/schemas/Deadline"}
    Quantiles:
      type: array
      maxItems: 1000
      items: {type: number, exclusiveMinimum: 0, exclusiveMaximum: 1}
      description: Also give these quantiles of each continuous component.
    Seed: {type: integer, minimum: 0, maximum: 9007199254740992, description: Of all that is random.}
    Method:
      description: "`auto` is exact wherever that is affordable; `exact` refuses otherwise."
      type: string
      default: auto
      examples: [auto, exact, bp, linear_response, grid, vmp, ep, laplace]
    Schedule:
      enum: [auto, tree, flooding, sequential, forward_backward, residual]
      default: auto
    Damping:
      type: number
      minimum: 0
      exclusiveMaximum: 1
      description: The share of the old message that is kept. By default, as much as is needed.
    Tolerance: {type: number, minimum: 0, description: Converged when messages move less than this.}
    MaxSweeps: {type: integer, minimum: 1, maximum: 1000000000}
    Deadline:
      type: number
      minimum: 0
      description: Milliseconds after which an iteration returns its best so far, unconverged.
    Continuous:
      type: boolean
      default: false
      description: >-
        For a job: repeat the call until it is stopped, at most 20 times a second. Once it has
        converged, it waits for the graph to change.

    Report:
      type: object
      required: [exact, converged, sweeps, residual]
      additionalProperties: false
      properties:
        method: {type: string, description: Of the least exact part of the graph.}
        reason: {type: string, description: Why that method.}
        exact: {type: boolean, description: "The answer is right, to rounding."}
        converged: {type: boolean, description: The iteration stopped moving.}
        sweeps: {type: integer}
        residual: {$ref: "#/components/schemas/Number"}
        free_energy:
          type: string
          description: What kind of number the free energy is.
          examples: [exact, bethe, undefined]
        undefined: {type: string, description: Why there is no free energy.}
        standard_error: {type: number, description: Of a free energy that is sampled.}
        stopped:
          description: Why a training ended.
          enum: [converged, steps, deadline, cancelled, diverged, stalled]
        rule: {type: [string, "null"], description: That took a training's steps.}
        floored:
          type: [array, "null"]
          items: {type: string}
          description: Variances that ended at their floor.
    Beliefs:
      type: object
      description: >-
        By reference, as it was asked for. An array or a slice has one marginal for each element,
        along a leading axis.
      additionalProperties:
        anyOf:
          - type: object
            required: [probs]
            additionalProperties: false
            properties:
              states: {type: array, items: {type: string}, description: "The labels, if any."}
              probs: {$ref: "#/components/schemas/Array"}
          - type: object
            required: [mean, cov]
            additionalProperties: false
            properties:
              mean: {$ref: "#/components/schemas/Array"}
              cov:
                $ref: "#/components/schemas/Array"
                description: It has the variable's own axes twice; a pose3's is 6 by 6.
              quantiles:
                $ref: "#/components/schemas/Array"
                description: It has the axes of `mean`, and then one for those asked for.
    Answer:
      type: object
      required: [free_energy, report]
      additionalProperties: false
      properties:
        revision: {$ref: "#/components/schemas/Revision"}
        free_energy: {$ref: "#/components/schemas/Number"}
        report: {$ref: "#/components/schemas/Report"}
        beliefs: {$ref: "#/components/schemas/Beliefs"}
        packed:
          type: object
          description: Many small beliefs in one array, which is quicker to send and to read.
          required: [sizes, probs]
          additionalProperties: false
          properties:
            sizes:
              type: object
              description: Each belief's number of states, in the order of `probs`.
              additionalProperties: {type: integer}
            probs: {$ref: "#/components/schemas/Array"}
        joint:
          type: object
          required: [variables, report]
          additionalProperties: false
          properties:
            variables: {type: array, items: {type: string}, description: The elements in order.}
            states: {type: array, description: "Each discrete element's labels, or null."}
            probs: {type: array, description: An axis for each element.}
            mean: {type: array, description: All the numbers of continuous elements.}
            cov: {type: array}
            report: {$ref: "#/components/schemas/Report"}
        log_evidence:
          $ref: "#/components/schemas/Number"
          description: The log probability of the private data, given the rest.
    CaseAnswers:
      type: object
      required: [revision, cases]
      additionalProperties: false
      properties:
        revision: {$ref: "#/components/schemas/Revision"}
        cases:
          type: array
          items:
            anyOf:
              - $ref: "#/components/schemas/Answer"
              - type: object
                description: A case that failed alone.
                required: [code, detail]
                additionalProperties: false
                properties:
                  code: {enum: [impossible_data, underdetermined]}
                  detail: {type: string}

    Messages:
      type: object
      required: [messages]
      additionalProperties: false
      properties:
        revision: {$ref: "#/components/schemas/Revision"}
        total: {type: integer, description: How many pass the filter.}
        messages:
          type: array
          items:
            type: object
            description: >-
              A likelihood, whose scale means nothing. For a discrete variable it is `probs` or
              `log_probs`. For a real one it is exp(shift' x - x' precision x / 2), over the
              components that are not observed; `mean` and `cov` may be written instead.
            required: [factor, channel]
            additionalProperties: false
            properties:
              factor: {type: string}
              row: {type: integer, minimum: 0, default: 0, description: In the factor's plate.}
              channel: {type: string, examples: [of, "over[1]"]}
              to: {enum: [variable, factor], default: variable}
              variable: {type: string, description: "Follows from the others, and is not read."}
              probs: {$ref: "#/components/schemas/Array"}
              log_probs: {$ref: "#/components/schemas/Array"}
              precision: {$ref: "#/components/schemas/Array"}
              shift: {$ref: "#/components/schemas/Array"}
              mean: {$ref: "#/components/schemas/Array"}
              cov: {$ref: "#/components/schemas/Array"}
              hard:
                type: object
                description: Confines x to A x = equals.
                properties:
                  A: {$ref: "#/components/schemas/Array"}
                  equals: {$ref: "#/components/schemas/Array"}

    Job:
      type: object
      required: [id, action, actor, state, started, ended, rounds, progress]
      additionalProperties: false
      properties:
        id: {type: string}
        action: {type: string, description: An operationId.}
        actor: {$ref: "#/components/schemas/Actor"}
        state: {enum: [running, done, failed, cancelled]}
        started: {type: string, format: date-time}
        ended: {type: [string, "null"], format: date-time}
        rounds: {type: integer, description: How often the call has been made.}
        progress:
          type: [object, "null"]
          additionalProperties: false
          properties:
            stage: {type: string, examples: [sweep, step, case]}
            done: {type: integer}
            total: {type: integer, description: The most that will be done.}
            residual: {$ref: "#/components/schemas/Number"}
            free_energy: {$ref: "#/components/schemas/Number"}
        code: {type: string, description: Of the problem that ended it.}
        detail: {type: string}

    Problem:
      type: object
      description: RFC 9457.
      required: [title, status, code, detail, request_id]
      additionalProperties: false
      properties:
        title: {type: string}
        status: {type: integer}
        code:
          description: |
            | status | code |
            |---|---|
            | 400, 401, 403 | `malformed`, `unauthorised`, `forbidden` |
            | 404, 405 | `not_found`, `method_not_allowed` |
            | 409 | `exists`, `busy` (the graph is training), `cancelled` |
            | 412, 413 | `stale_revision`, `too_large` |
            | 422 | `invalid`, `polarity`, `impossible_data`, `underdetermined`, `collapse`, `too_expensive` |
            | 503, 507 | `overloaded`, `storage` |
          enum: [malformed, unauthorised, forbidden, not_found, method_not_allowed, exists, busy,
                 cancelled, stale_revision, too_large, invalid, polarity, impossible_data,
                 underdetermined, collapse, too_expensive, overloaded, storage]
        detail: {type: string, description: Names the culprit and the cure.}
        pointer: {type: string, description: "RFC 6901, into the request's arguments."}
        line: {type: integer, description: In the file or the JSON text that was sent.}
        request_id: {type: string, description: As in `X-Request-Id` and in the log.}
