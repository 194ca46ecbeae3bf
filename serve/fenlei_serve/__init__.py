"""The server: `Server` inside a Python program, or `Application` inside a web application."""

from fenlei_serve.application import Application
from fenlei_serve.options import ServeOptions
from fenlei_serve.server import Server

__all__ = ["Application", "ServeOptions", "Server"]
