"""The neutral model of a conversation, and what is known of the models that read one."""
