openapi: 3.0.3
info:
  title: actorgrid
  version: "1"
  description: |
    The JSON interface on a node's --http port. An unknown parameter or field is an error.
    A body of type application/jsonl has one JSON value a line; blank lines are skipped.
    Bodies are UTF-8, or UTF-16 with a byte-order mark, and their Content-Type is ignored.
    An error after a streamed response has begun is its last line, an Error without an index.
security:
  - token: []
paths:
  /v1/status:
    get:
      operationId: status
      summary: List the nodes, the journal and the PE types
      responses:
        "200":
          description: What the status command prints with --json.
          content: {application/json: {schema: {type: object}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sessions:
    get:
      operationId: listSessions
      summary: List the grid's sessions
      responses:
        "200":
          description: What the sessions command prints with --json. Its IDs are the grid's, and not those of this port.
          content: {application/json: {schema: {type: array, items: {type: object}}}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: openSession
      summary: Open a session
      description: Only this node knows the ID. The session is closed after 10 minutes without a request.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [service]
              properties:
                service: {type: string}
                common: {description: "The common data, if the service has any."}
                pinned: {type: boolean, description: Each task sees exactly the updates made before it.}
                durable: {type: string, description: A name under which its tasks and results are stored.}
                priority: {type: integer, description: Higher wins.}
                weight: {type: integer, description: Its share among sessions of one priority.}
                preempt: {$ref: "#/components/schemas/Duration"}
                require: {type: array, items: {type: string}, description: Labels that a node must have.}
                timeout: {$ref: "#/components/schemas/Duration"}
                retries: {type: integer, description: Of returned errors and timeouts.}
                rerun_stragglers: {type: boolean}
      responses:
        "200": {$ref: "#/components/responses/Opened"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sessions/{session}:
    parameters:
      - $ref: "#/components/parameters/Session"
    delete:
      operationId: closeSession
      summary: Close a session
      description: Its open tasks are cancelled, unless it is durable.
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sessions/{session}/updates:
    parameters:
      - $ref: "#/components/parameters/Session"
    post:
      operationId: update
      summary: Update the common data
      parameters:
        - {name: replace, in: query, schema: {type: boolean}, description: Take the place of all earlier updates.}
      requestBody:
        required: true
        content: {application/json: {schema: {}}}
      responses:
        "200":
          description: The version that later tasks see.
          content: {application/json: {schema: {type: object, properties: {version: {type: integer, format: int64}}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sessions/{session}/tasks:
    parameters:
      - $ref: "#/components/parameters/Session"
    post:
      operationId: runTasks
      summary: Run a task for each line
      description: Closing the connection cancels the tasks that are open, unless the session is durable.
      parameters:
        - {name: unordered, in: query, schema: {type: boolean}, description: Give each result as soon as it is there.}
      requestBody: {$ref: "#/components/requestBodies/Lines"}
      responses:
        "200":
          description: A line for each task, or for a durable session the number of tasks that are stored.
          content:
            application/jsonl: {schema: {$ref: "#/components/schemas/Result"}}
            application/json: {schema: {type: object, properties: {stored: {type: integer}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/results/{name}:
    parameters:
      - {name: name, in: path, required: true, schema: {type: string}, description: A durable session's name.}
    get:
      operationId: results
      summary: Read a durable session's results
      description: It works on any node, deletes nothing, and ends when no task is open.
      responses:
        "200":
          description: A line for each task, in their order.
          content: {application/jsonl: {schema: {$ref: "#/components/schemas/Result"}}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: discardResults
      summary: Discard a durable session with its tasks and results
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /v1/streams/{stream}/events:
    parameters:
      - {name: stream, in: path, required: true, schema: {type: string}}
    post:
      operationId: emit
      summary: Emit an event for each line
      parameters:
        - {name: settle, in: query, schema: {type: boolean}, description: Also wait for all that the events cause.}
      requestBody: {$ref: "#/components/requestBodies/Lines"}
      responses:
        "200":
          description: The events have taken effect.
          content: {application/json: {schema: {type: object, properties: {emitted: {type: integer}}}}}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: subscribe
      summary: Read a public stream
      responses:
        "200":
          description: A line for each event, from when the headers are sent.
          content: {application/jsonl: {schema: {}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/pes/{pe}:
    parameters:
      - $ref: "#/components/parameters/PE"
    get:
      operationId: query
      summary: Read properties of one PE, or of each node's prototype
      parameters:
        - {name: key, in: query, schema: {type: string}, description: "Without it the prototypes answer, and count is a node's number of PEs."}
        - {name: property, in: query, required: true, schema: {type: array, items: {type: string}}}
      responses:
        "200":
          description: Each property is in values or in errors. A missing PE is an error of each.
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  properties:
                    node: {type: string}
                    values: {type: object, additionalProperties: true}
                    errors: {type: object, additionalProperties: {type: string}}
        default: {$ref: "#/components/responses/Error"}
  /v1/pes/{pe}/methods/{method}:
    parameters:
      - $ref: "#/components/parameters/PE"
      - {name: method, in: path, required: true, schema: {type: string}}
    post:
      operationId: ask
      summary: Call a method of one PE
      parameters:
        - {name: key, in: query, required: true, schema: {type: string}}
        - {name: Idempotency-Key, in: header, schema: {type: string}, description: A repeat within a day gets the first reply.}
      requestBody:
        description: The input. An empty body is null.
        content: {application/json: {schema: {}}}
      responses:
        "200":
          description: The result.
          content: {application/json: {schema: {}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/queues:
    get:
      operationId: listQueues
      summary: List the grid's queues
      responses:
        "200":
          description: What the queues command prints with --json.
          content: {application/json: {schema: {type: array, items: {type: object}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/queues/{queue}/messages:
    parameters:
      - {name: queue, in: path, required: true, schema: {type: string}}
    post:
      operationId: post
      summary: Post a message for each line, which is its argument
      parameters:
        - {name: procedure, in: query, required: true, schema: {type: string}}
        - {name: instance, in: query, schema: {type: string}}
        - {name: from, in: query, schema: {type: string}, description: The queue for replies.}
        - {name: expiry, in: query, schema: {$ref: "#/components/schemas/Duration"}}
        - {name: live, in: query, schema: {type: boolean}, description: Do not store them.}
        - {name: priority, in: query, schema: {type: boolean}}
        - {name: flags, in: query, schema: {type: integer, format: int64}, description: The bits of actors.Flags.}
      requestBody: {$ref: "#/components/requestBodies/Lines"}
      responses:
        "200":
          description: The messages are in the queue.
          content: {application/json: {schema: {type: object, properties: {posted: {type: integer}}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/listeners:
    post:
      operationId: openListener
      summary: Listen on a queue
      description: Only this node knows the ID. The listener is closed after a minute without a request.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [queue]
              properties:
                queue: {type: string}
                group: {type: string, description: Each message goes to one listener of a group.}
                exclusive: {type: boolean, description: Refuse any other listener.}
      responses:
        "200": {$ref: "#/components/responses/Opened"}
        default: {$ref: "#/components/responses/Error"}
  /v1/listeners/{listener}:
    parameters:
      - $ref: "#/components/parameters/Listener"
    delete:
      operationId: closeListener
      summary: Close a listener
      description: A last batch that is not confirmed counts as not handled.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                handled: {$ref: "#/components/schemas/Handled"}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /v1/listeners/{listener}/messages:
    parameters:
      - $ref: "#/components/parameters/Listener"
    post:
      operationId: receive
      summary: Confirm a batch of messages and get the next
      description: A batch is given again until it is confirmed.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                handled: {$ref: "#/components/schemas/Handled"}
                max: {type: integer, default: 1000}
                wait: {$ref: "#/components/schemas/Duration"}
      responses:
        "200":
          description: A batch, which is empty if no message has come within the wait.
          content:
            application/json:
              schema:
                type: object
                properties:
                  batch: {type: integer, format: int64}
                  messages: {type: array, items: {$ref: "#/components/schemas/Message"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/openapi.yaml:
    get:
      operationId: describe
      summary: Get this description
      responses:
        "200":
          description: This file.
          content: {application/yaml: {schema: {type: string}}}
        default: {$ref: "#/components/responses/Error"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: "What the token command prints, or the node's --http-token."}
  parameters:
    Session: {name: session, in: path, required: true, schema: {type: string}}
    Listener: {name: listener, in: path, required: true, schema: {type: string}}
    PE: {name: pe, in: path, required: true, schema: {type: string}, description: The name of a PE type.}
  requestBodies:
    Lines:
      required: true
      content: {application/jsonl: {schema: {type: string, format: binary}}}
  responses:
    Done:
      description: It is done.
      content: {application/json: {schema: {type: object}}}
    Opened:
      description: The ID for later requests.
      content: {application/json: {schema: {type: object, properties: {id: {type: string}}}}}
    Error:
      description: |
        400 bad input; 401 no or a wrong token; 404 no such thing; 409 the name or the queue is taken;
        410 closed meanwhile; 413 past a limit; 422 the method has failed; 503 the grid cannot answer now.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
  schemas:
    Duration: {type: string, example: 1.5s}
    Handled: {type: integer, format: int64, description: The number of the last batch that the client has dealt with.}
    Error:
      type: object
      required: [error]
      properties:
        error: {type: string}
        line: {type: integer, description: "The number of a bad line, from 1."}
        before: {type: integer, description: How many values before that line have taken effect.}
    Result:
      type: object
      description: It has a value or an error.
      properties:
        index: {type: integer, format: int64, description: "The task's position, from 0."}
        value: {}
        error: {type: string}
        line: {type: integer, description: The line of a task that has failed.}
        node: {type: string}
    Address:
      type: object
      properties:
        queue: {type: string}
        instance: {type: string}
    Message:
      type: object
      properties:
        id: {type: string, description: The same at each delivery.}
        procedure: {type: string}
        from: {$ref: "#/components/schemas/Address"}
        to: {$ref: "#/components/schemas/Address"}
        flags: {type: integer, format: int64}
        attempts: {type: integer}
        argument: {}
