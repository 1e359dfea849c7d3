"""From the metadata of a call to all that it will do. `call.plan_call` is the way in."""
