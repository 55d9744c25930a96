"""Authentication of incoming requests, and the policy for outgoing ones."""
