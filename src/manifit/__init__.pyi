# For type checkers and editors, which cannot follow the lazy imports of __init__.py.
from manifit._core.certificate import Certificate as Certificate
from manifit._core.errors import InputError as InputError
from manifit._graph.neighbors import NeighborGraph as NeighborGraph
from manifit._graph.neighbors import neighbor_graph as neighbor_graph
from manifit._io.model_file import load as load
from manifit._io.model_file import save as save
from manifit._io.readers import read_table as read_table
from manifit._io.table import Table as Table
from manifit._linear.elastic_net import ElasticNet as ElasticNet
from manifit._linear.elastic_net import Lasso as Lasso
from manifit._linear.elastic_net_cv import ElasticNetCV as ElasticNetCV
from manifit._linear.elastic_net_cv import LassoCV as LassoCV
from manifit._linear.linear_regression import LinearRegression as LinearRegression
from manifit._linear.logistic_regression import LogisticRegression as LogisticRegression
from manifit._linear.logistic_regression_cv import LogisticRegressionCV as LogisticRegressionCV
from manifit._linear.paths import enet_path as enet_path
from manifit._linear.paths import lasso_path as lasso_path
from manifit._linear.ridge import Ridge as Ridge
from manifit._linear.ridge import RidgeCV as RidgeCV
from manifit._linear.summary import Summary as Summary
from manifit._linear.total_least_squares import TotalLeastSquares as TotalLeastSquares
from manifit._manifold.eigenmaps import LaplacianEigenmaps as LaplacianEigenmaps
from manifit._manifold.label_spreading import LabelSpreading as LabelSpreading
from manifit._manifold.lle.estimator import LocallyLinearEmbedding as LocallyLinearEmbedding
from manifit._manifold.pca import PCA as PCA
from manifit._manifold.quality import MapQuality as MapQuality
from manifit._manifold.quality import map_quality as map_quality
from manifit._manifold.tsne.estimator import TSNE as TSNE
from manifit._report.map_page import map_page as map_page
from manifit._workflow.encoder import TableEncoder as TableEncoder

__version__: str
