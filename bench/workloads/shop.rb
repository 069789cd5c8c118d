# A Rack application with routes, middleware, templates and JSON, which is sent requests.
# Usage: ruby shop.rb SECONDS

require "erb"
require "json"
require "rack"

Product = Struct.new(:id, :name, :cents, :tags)

class Catalogue
  WORDS = %w[red green small large round steel wooden lamp chair table].freeze

  def initialize
    random = Random.new(1)
    @products = Array.new(200) do |id|
      Product.new(id, WORDS.sample(3, random: random).join(" "), random.rand(100..99_999),
                  WORDS.sample(2, random: random))
    end
  end

  def find(id) = @products.find { |product| product.id == id }
  def search(word) = @products.select { |product| product.name.include?(word) }.sort_by(&:cents)
end

class Shop
  PAGE = <<~HTML
    <ul><% products.each do |product| %>
      <li><a href="/products/<%= product.id %>"><%= Rack::Utils.escape_html(product.name) %></a>
      <%= price(product.cents) %></li>
    <% end %></ul>
  HTML
  ERB.new(PAGE).def_method(self, "render(products)", "page.erb")

  def initialize = @catalogue = Catalogue.new
  def price(cents) = format("%d.%02d", *cents.divmod(100))

  def call(env)
    request = Rack::Request.new(env)
    case request.path_info
    when "/search"
      respond("text/html", render(@catalogue.search(request.params["q"]).first(20)))
    when %r{\A/products/(\d+)\z}
      respond("application/json", JSON.generate(@catalogue.find(Integer($1)).to_h))
    else
      raise KeyError, request.path_info
    end
  rescue KeyError => error
    Rack::Response.new("no #{error.message}", 404).finish
  end

  def respond(type, body)
    response = Rack::Response.new(body, 200, "Content-Type" => type)
    response.set_cookie("seen", value: "1", path: "/", httponly: true)
    response.finish
  end
end

APP = Rack::Builder.app do
  use Rack::Runtime
  use Rack::MethodOverride
  use Rack::Head
  use Rack::ConditionalGet
  use Rack::ETag
  use Rack::ContentLength
  map("/shop") { run Shop.new }
end
PATHS = ["/shop/search?q=lamp&page=1", "/shop/products/150", "/shop/search?q=red", "/shop/x"].freeze

def visit(path)
  _, _, body = APP.call(Rack::MockRequest.env_for(path, "HTTP_COOKIE" => "seen=1; theme=dark"))
  body.each(&:bytesize)
  body.close if body.respond_to?(:close)
end

def now = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID)

finish = now + Float(ARGV[0])
PATHS.each { |path| visit(path) } while now < finish
