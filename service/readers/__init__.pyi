from .errors import ReadError as ReadError
from .errors import TooLargeError as TooLargeError
from .layout import Layout as Layout
from .options import ReadLimits as ReadLimits
from .options import ReadOptions as ReadOptions
from .reading import Table as Table
from .upload import read as read
