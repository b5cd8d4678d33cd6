"""Mail for coding agents and the people who run them."""

__version__ = "0.1.0"
__all__ = ["Gateway"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gateway.embedded import Gateway
else:

    def __getattr__(name):
        # On first use, so that the command does not load the server.
        if name != "Gateway":
            raise AttributeError(name)
        from gateway.embedded import Gateway

        return Gateway
